launcher = declare_dependency(
  link_with: static_library('launcher',
    'instance.c', 'keeper.c', 'requests.c', 'sandbox_directory.c', 'server_process.c', 'state.c',
    dependencies: tiers),
  dependencies: tiers)

programs += {'berm-launcher': {'main': files('main.c'), 'uses': [launcher]}}
