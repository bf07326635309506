/* berm.yaml: the host's side of the configuration. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>

#include "base/error.h"

struct listen_address {
    struct sockaddr_storage socket_address;
    socklen_t size;
};

struct settings {
    struct listen_address listen; /* 127.0.0.1:7411 unless set */
    uint64_t min_free_disk_bytes; /* creates are refused below this; 1 GiB unless set */
};

/* "127.0.0.1:7411", "[::1]:7411" or "localhost:7411". Port 0 lets the kernel choose. */
must_check int listen_address_parse(const char *text, struct listen_address *ret_address, struct error *err);

struct settings settings_default(void);
must_check int settings_parse(const char *file_name, const void *text, size_t size,
                              struct settings *ret_settings, struct error *err);
