launcher = declare_dependency(
  link_with: static_library('launcher',
    'gateway_process.c', 'instance.c', 'keeper.c', 'requests.c', 'sandbox_directory.c', 'sealing_key.c',
    'service.c', 'state.c',
    dependencies: tiers),
  dependencies: tiers)

programs += {'berm-launcher': {'main': files('main.c'), 'uses': [launcher]}}
