base = declare_dependency(
  include_directories: source_root,
  link_with: static_library('base',
    'buffer.c', 'clock.c', 'error.c', 'file.c', 'log.c', 'paths.c', 'random.c', 'text.c', 'unix_socket.c',
    include_directories: source_root))

base_json = declare_dependency(
  link_with: static_library('base_json', 'json.c', dependencies: [base, jansson]),
  dependencies: [base, jansson])
