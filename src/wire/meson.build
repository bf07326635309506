wire = declare_dependency(
  link_with: static_library('wire', 'entry.c', 'frame.c', 'message.c', 'stream.c', dependencies: base),
  dependencies: base)
