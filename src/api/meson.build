api = declare_dependency(
  link_with: static_library('api',
    'access.c', 'base64.c', 'body_reader.c', 'call.c', 'certificate.c', 'command_ending.c', 'command_stream.c', 'create.c',
    'failure.c', 'fields.c', 'router.c', 'transfer.c',
    'berm/commands.c', 'berm/files.c', 'berm/keys.c', 'berm/sandboxes.c',
    'e2b/connect.c', 'e2b/envd_access.c', 'e2b/files.c', 'e2b/filesystem.c', 'e2b/history.c', 'e2b/input.c',
    'e2b/listing.c', 'e2b/network.c', 'e2b/process.c', 'e2b/routes.c', 'e2b/sandboxes.c', 'e2b/secrets.c',
    dependencies: [sandbox, http_server, zlib]),
  dependencies: [sandbox, http_server, zlib])

programs += {'berm-server': {'main': files('main.c'), 'uses': [api]}}
