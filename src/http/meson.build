llhttp = dependency('libllhttp', required: false)
if not llhttp.found()
  # Debian 12 ships only llhttp's sources.
  if not import('fs').exists('/usr/share/llhttp/llhttp.c')
    error('llhttp is missing: install libllhttp-dev, or node-llhttp on Debian 12')
  endif
  llhttp_headers = declare_dependency(
    compile_args: '-DLLHTTP_STRICT_MODE=1',
    include_directories: include_directories('/usr/share/include/llhttp', is_system: true))
  llhttp = declare_dependency(
    dependencies: llhttp_headers,
    link_with: static_library('llhttp',
      '/usr/share/llhttp/api.c', '/usr/share/llhttp/http.c', '/usr/share/llhttp/llhttp.c',
      # llhttp calls its callbacks through pointers of another type.
      c_args: ['-w', cc.get_supported_arguments('-fno-sanitize=function')],
      dependencies: llhttp_headers))
endif

http_syntax = declare_dependency(
  link_with: static_library('http_syntax', 'parser.c', 'url.c', dependencies: [base, llhttp]),
  dependencies: [base, llhttp])

http_server = declare_dependency(
  link_with: static_library('http_server',
    'connection.c', 'exchange.c', 'multipart.c', 'server.c', 'transport.c',
    dependencies: [http_syntax, base_json, libevent, libssl]),
  dependencies: [http_syntax, base_json, libevent, libssl])

http_client = declare_dependency(
  link_with: static_library('http_client', 'client.c', dependencies: http_syntax),
  dependencies: http_syntax)

http_client_tls = declare_dependency(
  link_with: static_library('http_client_tls', 'client_tls.c', dependencies: [http_client, libssl, threads]),
  dependencies: [http_client, libssl, threads])
