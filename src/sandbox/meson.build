sandbox = declare_dependency(
  link_with: static_library('sandbox',
    'admission.c', 'agent_link.c', 'digest.c', 'gateway_events.c', 'gateway_link.c', 'image.c', 'keeper_link.c',
    'lifecycle.c', 'meter.c', 'network.c', 'policies.c', 'reason.c', 'registry.c', 'revoked_keys.c', 'variables.c',
    dependencies: [store, wire, packets, libcrypto]),
  dependencies: [store, wire, packets, libcrypto])
