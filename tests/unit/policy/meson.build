foreach name : ['cache', 'egress', 'egress_fields', 'host', 'narrowing', 'rights',
                'units', 'policy', 'settings', 'syscall_builtin', 'syscall_oci', 'syscall_rules']
  unit_tests += {'policy/test_' + name: [policy]}
endforeach
unit_tests += {'policy/test_narrowed_policy': [gateway]}
unit_tests += {'policy/test_files': [policy, declare_dependency(
  compile_args: '-DSHIPPED_CONFIG="@0@"'.format(meson.project_source_root() / 'packaging/config'))]}

foreach name : ['policy', 'settings', 'units', 'oci_profile', 'egress', 'narrowing']
  fuzz_targets += {name: [policy]}
endforeach
