/* The policies in force: each file as it was when it was last sound. */
#pragma once

#include "policy/cache.h"
#include "store/store.h"

struct policies {
    struct store *store;
    struct policy_cache cache;
    struct event *timer;
};

/* `policies` comes zeroed, and must be stopped either way. */
must_check int policies_start(struct policies *policies, struct event_base *loop, struct store *store,
                              struct error *err);
void policies_stop(struct policies *policies);

/* Reads the file first. The result is good until the loop turns. */
must_check int policies_get(struct policies *policies, const char *name,
                            const struct cached_policy **ret_cached, struct error *err);

/* True if an earlier version is standing in for the file, and then says so in `ret_warning`. */
bool policies_warning(const struct policies *policies, const char *name, struct error *ret_warning);
