guest = declare_dependency(
  link_with: static_library('guest',
    'account.c', 'channel.c', 'command.c', 'command_input.c', 'command_output.c', 'describe.c', 'download.c',
    'file_call.c', 'file_changes.c', 'file_tree.c', 'java_keystore.c', 'loop.c', 'output_log.c', 'pem.c',
    'process_tree.c', 'reaper.c', 'setup.c', 'spawn.c', 'system_file.c', 'trust.c',
    'upload.c', 'watch.c', 'workload.c',
    dependencies: [libmd, wire]),
  dependencies: [libmd, wire])

# Static, so that it runs in any image. The sanitizers cannot be: that build needs an image with glibc.
if not sanitized
  agent_link_args = ['-static-pie']
elif cc.get_id() == 'gcc'
  agent_link_args = ['-static-libasan', '-static-libubsan', '-static-libgcc']
else
  agent_link_args = []
endif
programs += {'berm-agent': {'main': files('main.c'), 'uses': [guest], 'link_args': agent_link_args}}
