/* berm.yaml: the host's side of the configuration. */
#pragma once

#include <limits.h>
#include <stdint.h>
#include <sys/socket.h>

#include "policy/egress.h"

struct listen_address {
    struct sockaddr_storage socket_address;
    socklen_t size;
};

enum {
    UPSTREAM_DNS_MAX = 4
};

/* How the gateway reaches the outside. Zeroed, it does as the rest of the host does, without a proxy. */
struct upstream_settings {
    struct destination dns[UPSTREAM_DNS_MAX]; /* addresses, with port 53 unless one is given */
    size_t dns_count;
    char ca_file[PATH_MAX];       /* absolute; trusted beside the system's roots */
    struct destination proxy;     /* from http://HOST:PORT; its port is 0 if there is none */
    char proxy_secret[NAME_SIZE]; /* the operator's secret that holds USER:PASSWORD */
    bool proxy_resolves;          /* names go to the proxy, and their addresses are not checked here */
};

/* For the API's listener: absolute paths of PEM files, both set or both "". */
struct tls_settings {
    char certificate[PATH_MAX];
    char key[PATH_MAX];
};

struct settings {
    struct upstream_settings upstream;
    struct tls_settings tls;
    struct listen_address listen; /* 127.0.0.1:7411 unless set */
    uint64_t min_free_disk_bytes; /* creates are refused below this; 1 GiB unless set */
};

/* "127.0.0.1:7411", "[::1]:7411" or "localhost:7411". Port 0 lets the kernel choose. */
must_check int listen_address_parse(const char *text, struct listen_address *ret_address, struct error *err);

struct settings settings_default(void);
must_check int settings_parse(const char *file_name, const void *text, size_t size,
                              struct settings *ret_settings, struct error *err);
