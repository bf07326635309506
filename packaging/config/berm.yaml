# This host's settings, read when the server starts. Every value below is the default.
version: 1

listen: 127.0.0.1:7411  # the HTTP API; put an IPv6 address in quotes: "[::1]:7411"
min_free_disk: 1GiB     # with less free space in the state folder, new sandboxes are refused

# The rest are examples, and absent by default.

#tls:                                     # HTTPS for the API
#  certificate: /etc/berm/api.pem
#  key: /etc/berm/api.key

#upstream:                                # how the gateway reaches allowed hosts
#  dns: [10.0.0.53]                       # in place of /etc/resolv.conf
#  ca_file: /etc/berm/company-roots.pem   # trusted beside the system's roots
#  proxy: http://proxy.example.com:3128
#  proxy_secret: proxy                    # the secret that holds USER:PASSWORD
