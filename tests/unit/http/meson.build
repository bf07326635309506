foreach name : ['url', 'multipart', 'parser', 'server', 'server_limits']
  unit_tests += {'http/test_' + name: [http_server]}
endforeach
unit_tests += {'http/test_client': [http_client]}

fuzz_targets += {
  'http_connection': [http_server],
  'http_reply': [http_client],
  'multipart': [http_server],
  'url': [http_server],
}
