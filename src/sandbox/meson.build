sandbox = declare_dependency(
  link_with: static_library('sandbox',
    'admission.c', 'agent_link.c', 'digest.c', 'image.c', 'keeper_link.c', 'lifecycle.c', 'meter.c', 'reason.c',
    'registry.c', 'variables.c',
    dependencies: [store, wire, libcrypto]),
  dependencies: [store, wire, libcrypto])
