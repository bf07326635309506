/* Looks names up outside, with c-ares on the loop. */
#pragma once

#include <event2/event.h>

#include "policy/settings.h"

enum {
    ANSWERS_MAX = 8
};

struct resolver;

/* Lives in its owner. A zeroed one is idle. */
struct lookup {
    bool done;
    const char *failure;                   /* or NULL, with at least one address */
    struct address addresses[ANSWERS_MAX]; /* IPv4 first */
    size_t count;

    struct pending_lookup *pending;
};

must_check int resolver_new(struct event_base *loop, const struct upstream_settings *settings,
                            struct resolver **ret_resolver, struct error *err);
void resolver_free(struct resolver *resolver);

/* Activates `wake` when it is done, which it may be at once. An address resolves to itself. */
void lookup_start(struct resolver *resolver, struct lookup *lookup, const struct host *host,
                  struct event *wake);
void lookup_cancel(struct lookup *lookup);
