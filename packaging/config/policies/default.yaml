# What a sandbox may do and use. Every value below is the default.
# After a change, run `berm policy check`. New sandboxes pick it up; live ones follow only `egress`.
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

# With no `egress`, a sandbox reaches nothing. `berm policy suggest` proposes rules. They look like this:
#egress:
#  - host: "*.docs.example.com"      # any depth, never the apex; ports 80 and 443
#  - host: db.internal.example.com
#    ports: [5432]
#    addresses: [10.2.0.0/16]        # a private range must be listed
#  - host: api.example.com
#    methods: [GET, POST]
#    paths: [/v1/*]
#    secrets:                        # store the value with `berm secret set example-key`
#      - {name: example-key, format: "Bearer {}", env: EXAMPLE_API_KEY}
