# This host's settings, read when the server starts. Every value below is the default.
version: 1

listen: 127.0.0.1:7411  # the HTTP API; put an IPv6 address in quotes: "[::1]:7411"
min_free_disk: 1GiB     # with less free space in the state folder, new sandboxes are refused
