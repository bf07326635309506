policy = declare_dependency(
  link_with: static_library('policy',
    'address.c', 'cache.c', 'egress.c', 'egress_fields.c', 'host.c', 'letters.c', 'narrowing.c', 'path_pattern.c',
    'confine.c', 'document.c', 'files.c', 'mistake.c', 'policy.c', 'schema.c', 'settings.c', 'syscall_builtin.c',
    'syscall_names.c', 'syscall_oci.c', 'syscall_rules.c', 'units.c',
    'overlap.c', 'rights.c', 'rights_egress.c', 'rights_findings.c', 'rights_syscalls.c',
    dependencies: [base_json, libseccomp, libyaml]),
  dependencies: [base_json, libseccomp, libyaml])
