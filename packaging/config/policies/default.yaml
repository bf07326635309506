# What a sandbox may do and use. Every value below is the default.
# After a change, run `berm policy check`. New sandboxes pick it up; live ones keep what they started with.
version: 1

isolation: container                 # the weakest tier allowed
images: [base, code-interpreter-v1]  # [] allows none
root: true                           # may the workload become root inside?
syscalls: default                    # default, strict, or the path of an OCI seccomp profile

limits:                              # for each sandbox
  cpus: 2
  memory: 2GiB
  disk: 4GiB                         # all that it writes, /tmp included
  processes: 512                     # threads count too
  lifetime: 1h
