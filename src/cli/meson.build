cli_uses = [base_json, http_client, policy, threads]

cli = declare_dependency(
  link_with: static_library('cli',
    'api.c', 'capture.c', 'command.c', 'copy_in.c', 'copy_out.c', 'entry.c', 'launch.c', 'location.c',
    'options.c', 'outcome.c', 'print.c', 'provision.c', 'relay.c', 'secret_input.c', 'server_url.c', 'stream.c',
    'terminal.c', 'unpack.c',
    dependencies: cli_uses),
  dependencies: cli_uses)

programs += {'berm': {
  'main': files(
    'main.c', 'verbs/env.c', 'verbs/key.c', 'verbs/policy_check.c', 'verbs/run.c', 'verbs/sandbox_cp.c',
    'verbs/sandbox_create.c', 'verbs/sandbox_exec.c', 'verbs/sandbox_info.c', 'verbs/sandbox_kill.c',
    'verbs/sandbox_logs.c', 'verbs/sandbox_ls.c', 'verbs/sandbox_shell.c', 'verbs/secret.c', 'verbs/serve.c'),
  'uses': [cli]}}
