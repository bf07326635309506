/* The gateway: every sandbox's only way out, and the only process that can read stored secrets. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "gateway/authority.h"
#include "gateway/vault.h"
#include "policy/cache.h"
#include "policy/settings.h"

struct gateway {
    struct event_base *loop;
    struct upstream_settings upstream;
    struct sealed_files sealed;
    struct vault vault;
    struct authority authority;
    struct buffer trusted; /* by sandboxes */
    struct resolver *resolver;
    SSL_CTX *upstream_tls;
    int names_directory;

    struct policy_cache policies;
    LIST_HEAD(, tenant) tenants;
    LIST_HEAD(, key_load) key_loads;
    size_t free_descriptors; /* neither in use nor reserved */

    struct packet_link *server; /* NULL while there is none */
    json_t *unsent_events;
};
