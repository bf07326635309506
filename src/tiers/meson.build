tiers = declare_dependency(
  link_with: static_library('tiers',
    'cgroup.c', 'cgroup_host.c', 'disk.c', 'ext4_mount.c', 'id_range.c', 'netlink.c', 'network.c',
    'network_capture.c', 'network_routes.c', 'tier.c', 'unflushed.c',
    'container/agent_filter.c', 'container/container.c', 'container/devices.c', 'container/facts.c',
    'container/init.c',
    'container/root.c', 'container/user_namespace.c',
    dependencies: [base, libmnl, policy]),
  dependencies: [base, libmnl, policy])
