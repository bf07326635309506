project('berm', 'c',
  version: '0.1.0',
  license: 'Apache-2.0',
  meson_version: '>=1.0',
  default_options: ['c_std=gnu17', 'warning_level=2', 'buildtype=debugoptimized', 'b_pie=true'])

cc = meson.get_compiler('c')
sanitized = get_option('b_sanitize') != 'none'

add_project_arguments(
  '-D_GNU_SOURCE', '-DBERM_VERSION="@0@"'.format(meson.project_version()),
  cc.get_supported_arguments(
    '-Wshadow', '-Wformat=2', '-Wvla', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wundef',
    '-Wwrite-strings', '-Wimplicit-fallthrough', '-Wno-unused-parameter', '-Wno-format-truncation',
    '-fstack-protector-strong', '-fstack-clash-protection', '-fcf-protection=full',
    '-mbranch-protection=standard', '-ftrivial-auto-var-init=zero', '-fno-strict-aliasing'),
  language: 'c')
if sanitized
  add_project_arguments('-fno-sanitize-recover=all', language: 'c')
elif get_option('optimization') != '0'
  add_project_arguments('-U_FORTIFY_SOURCE', '-D_FORTIFY_SOURCE=3', language: 'c')
endif
if get_option('fuzzers')
  add_project_arguments('-fsanitize=fuzzer-no-link', language: 'c')
endif
add_project_link_arguments('-Wl,-z,relro,-z,now,-z,noexecstack', language: 'c')

jansson = dependency('jansson')
libcares = dependency('libcares')
libcrypto = dependency('libcrypto', version: '>=3')
libevent = dependency('libevent_core')
libmd = dependency('libmd', static: true)
libmnl = dependency('libmnl')
libseccomp = dependency('libseccomp')
libssl = dependency('openssl', version: '>=3')
libyaml = dependency('yaml-0.1')
sqlite = dependency('sqlite3')
threads = dependency('threads')
zlib = dependency('zlib')

source_root = include_directories('src')

# berm's programs find each other beside their own executable, so they share one folder when built and
# when installed.
program_dir = get_option('libexecdir') / 'berm'
programs = {}

foreach folder : ['base', 'wire', 'http', 'policy', 'store', 'tiers', 'launcher', 'gateway', 'sandbox', 'api', 'cli', 'guest']
  subdir('src' / folder)
endforeach

foreach name, program : programs
  executable(name, program['main'], dependencies: program['uses'], link_args: program.get('link_args', []),
    install: true, install_dir: program_dir)
endforeach
install_symlink('berm', install_dir: get_option('bindir'), pointing_to: get_option('prefix') / program_dir / 'berm')

subdir('tests')
