gateway_uses = [http_server, packets, policy, libcares, zlib]

gateway = declare_dependency(
  link_with: static_library('gateway',
    'authority.c', 'control.c', 'credentials.c', 'dial.c', 'dns.c', 'dns_message.c', 'flow.c', 'greeting.c',
    'heads.c', 'inspection.c', 'judge.c', 'names.c', 'opening.c', 'reply_body.c', 'report.c', 'resolver.c',
    'scrubber.c', 'sealed_files.c', 'secret_requests.c', 'splice.c', 'tenant.c', 'vault.c', 'websocket.c',
    dependencies: gateway_uses),
  dependencies: gateway_uses)

programs += {'berm-gateway': {'main': files('main.c'), 'uses': [gateway]}}
