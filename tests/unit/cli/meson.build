foreach name : ['arguments', 'stream', 'unpack']
  unit_tests += {'cli/test_' + name: [cli]}
endforeach

foreach name : ['cli_arguments', 'cli_entries', 'cli_stream']
  fuzz_targets += {name: [cli]}
endforeach
fuzz_targets += {'cli_suggest': [cli_review]}
