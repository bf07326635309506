cli_uses = [base_json, http_client, policy, threads]

cli = declare_dependency(
  link_with: static_library('cli',
    'api.c', 'capture.c', 'command.c', 'copy_in.c', 'copy_out.c', 'entry.c', 'launch.c', 'location.c',
    'options.c', 'outcome.c', 'print.c', 'provision.c', 'relay.c', 'secret_input.c', 'server_url.c', 'stream.c',
    'terminal.c', 'unpack.c',
    dependencies: cli_uses),
  dependencies: cli_uses)

cli_review = declare_dependency(
  link_with: static_library('cli_review',
    'review/amend.c', 'review/ask.c', 'review/policy_file.c', 'review/proposal.c', 'review/registries.c',
    'review/sources.c', 'review/unified_diff.c', 'review/web_address.c',
    dependencies: [cli, gateway]),
  dependencies: [cli, gateway])

verbs = files(
  'main.c', 'verbs/env.c', 'verbs/key.c', 'verbs/policy.c', 'verbs/run.c', 'verbs/sandbox_cp.c',
  'verbs/sandbox_create.c', 'verbs/sandbox_exec.c', 'verbs/sandbox_info.c', 'verbs/sandbox_kill.c',
  'verbs/sandbox_logs.c', 'verbs/sandbox_ls.c', 'verbs/sandbox_shell.c', 'verbs/secret.c', 'verbs/serve.c')

# Of the policy library, berm uses only what needs no other library, so the linker leaves those out.
programs += {
  'berm': {'main': verbs, 'uses': [cli]},
  'berm-full': {
    'main': verbs + files(
      'verbs/policy_check.c', 'verbs/policy_diff.c', 'verbs/policy_explain.c', 'verbs/policy_suggest.c'),
    'uses': [cli_review, http_client_tls, declare_dependency(compile_args: '-DBERM_FULL')]}}
