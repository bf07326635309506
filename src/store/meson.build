store = declare_dependency(
  link_with: static_library('store', 'denials.c', 'events.c', 'keys.c', 'sandboxes.c', 'schema.c', 'store.c',
    'syncer.c',
    dependencies: [base_json, policy, sqlite, libevent, threads]),
  dependencies: [base_json, policy, sqlite, libevent, threads])
