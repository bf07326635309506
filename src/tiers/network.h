/* A sandbox's network namespace, on any tier. It has no link to the host: the only ways out are two sockets
 * that are made inside it and given to the gateway. */
#pragma once

#include "base/error.h"

struct network {
    int namespace;
    int netfilter;
    int dns_claim; /* keeps the guest off the DNS port while no gateway has it */
};

#define NETWORK_CLOSED                                    \
    {                                                     \
        .namespace = -1, .netfilter = -1, .dns_claim = -1 \
    }

struct gateway_sockets {
    int listener;
    int dns;
};

/* In the launcher, once: fails if the kernel lacks something. */
must_check int network_probe(struct error *err);

/* Furnishes `network->namespace`, which is new and belongs to the host's user namespace. */
must_check int network_configure(struct network *network, struct error *err);

/* Earlier ones may still be open, and share the traffic until they are closed. */
must_check int network_open_sockets(const struct network *network, struct gateway_sockets *ret_sockets,
                                    struct error *err);

void network_close(struct network *network);
