foreach name : ['frames', 'messages']
  unit_tests += {'wire/test_' + name: [wire]}
endforeach

fuzz_targets += {'wire': [wire]}
