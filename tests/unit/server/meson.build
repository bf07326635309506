foreach name : ['admission', 'agent_link', 'meter', 'reasons']
  unit_tests += {'server/test_' + name: [sandbox]}
endforeach
unit_tests += {
  'server/test_api': [api],
  'server/test_gateway_link': [api],
  'server/test_launcher_requests': [launcher],
  'server/test_parsers': [api],
  'server/test_store': [store],
}

fuzz_targets += {
  'agent_answers': [api],
  'agent_link': [sandbox],
  'api_parsers': [api],
  'api_requests': [api],
  'launcher_request': [launcher],
}
