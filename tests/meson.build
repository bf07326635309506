# Each folder adds its programs to these tables: name -> the libraries that it uses.
unit_tests = {}
fuzz_targets = {}

foreach folder : ['base', 'wire', 'http', 'policy', 'guest', 'gateway', 'server', 'cli']
  subdir('unit' / folder)
endforeach

if get_option('tests')
  cmocka = dependency('cmocka')
  foreach name, uses : unit_tests
    test(name, executable(name.underscorify(), 'unit' / name + '.c', dependencies: [cmocka, uses]))
  endforeach
endif

if get_option('fuzzers')
  foreach name, uses : fuzz_targets
    executable('fuzz_' + name, 'fuzz' / name + '.c', dependencies: uses, link_args: '-fsanitize=fuzzer')
  endforeach
endif
