foreach name : ['scrubbing', 'storage', 'first_bytes']
  unit_tests += {'gateway/test_' + name: [gateway]}
endforeach

foreach name : ['dns', 'greeting', 'inspection']
  fuzz_targets += {name: [gateway]}
endforeach
