foreach name : ['buffer', 'clock', 'descriptors', 'text']
  unit_tests += {'base/test_' + name: [base_json]}
endforeach

fuzz_targets += {'text': [base_json, guest]}
