foreach name : ['output_log', 'process_stat', 'trust_formats']
  unit_tests += {'guest/test_' + name: [guest]}
endforeach

fuzz_targets += {'agent_channels': [guest]}
