/* What a client's first bytes say about its protocol and the host that it wants. */
#pragma once

#include <stddef.h>

#include "policy/host.h"

enum {
    GREETING_SIZE_MAX = 64 * 1024, /* a ClientHello, or the head of a request */
    HEADERS_MAX = 200,
};

enum protocol {
    PROTOCOL_UNDECIDED, /* too few bytes to tell */
    PROTOCOL_OTHER,
    PROTOCOL_TLS,
    PROTOCOL_HTTP,
};

struct greeting {
    enum protocol protocol;
    bool complete;
    bool malformed;
    bool names_host;
    struct host host; /* from the server name extension, or the Host header */
    uint16_t port;    /* or 0 */
};

struct greeting greeting_read(const uint8_t *data, size_t size);
