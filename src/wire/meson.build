wire = declare_dependency(
  link_with: static_library('wire', 'entry.c', 'frame.c', 'message.c', 'stream.c', dependencies: base),
  dependencies: base)

packets = declare_dependency(
  link_with: static_library('packets', 'packet_link.c', dependencies: [base_json, libevent]),
  dependencies: [base_json, libevent])
