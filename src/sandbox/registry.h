/* The sandboxes that are alive, as the server holds them in memory. */
#pragma once

#include "policy/settings.h"
#include "sandbox/agent_link.h"
#include "sandbox/digest.h"
#include "sandbox/keeper_link.h"
#include "sandbox/meter.h"
#include "sandbox/network.h"
#include "sandbox/policies.h"
#include "store/events.h"
#include "store/keys.h"

enum {
    REGISTRY_BUCKETS = 1024
};

struct sandbox;

enum awaited {
    AWAIT_START,
    AWAIT_READING,
    AWAIT_EVIDENCE, /* a reading, and all that the gateway has reported by now */
    AWAIT_END,
};

/* Called once, from the loop: when what it awaits has happened, or else when the sandbox has ended, in which
 * case the sandbox is freed afterwards. Lives in its owner. A zeroed one is idle. */
struct waiter {
    void (*wake)(void *owner, struct sandbox *sandbox);
    void *owner;
    enum awaited awaited;
    uint64_t reading;
    struct gateway_request ping;
    LIST_ENTRY(waiter) entry;
};

struct sandbox {
    struct sandbox_record record;
    struct digest access_token;
    struct meter meter;
    struct agent_link *agent;
    int start_failure; /* a negative errno if it ended without having run */

    /* The lifecycle's own. */
    struct registry *registry;
    struct keeper_link *keeper;
    struct sandbox_network network;
    bool network_failure_logged;
    int64_t network_due_ms;     /* for a start, counted from when the keeper was ready */
    struct buffer unsent_setup; /* waits for the gateway's certificates */
    struct agent_channel setup;
    bool agent_set_up;
    struct event *tick;
    bool ticking_fast;
    uint64_t readings_asked;
    uint64_t readings_heard;
    const char *agent_fault;
    LIST_HEAD(, waiter) waiters;
    LIST_ENTRY(sandbox) in_bucket;
    TAILQ_ENTRY(sandbox) in_order;
};

struct registry {
    struct event_base *loop;
    struct store *store;
    struct settings settings;
    struct keepers keepers;
    struct policies policies;
    struct gateway_link gateway;
    void (*on_first_hello)(struct registry *registry); /* may be NULL */
    struct gateway_request purge;
    struct revoked_key purged_key;
    char token_seed[DIGEST_SIZE];
    TAILQ_HEAD(sandbox_list, sandbox) sandboxes; /* oldest first */
    LIST_HEAD(, sandbox) buckets[REGISTRY_BUCKETS];
    size_t count;
};

/* `registry` comes zeroed, but for its loop, store, settings and keepers. */
must_check int registry_init(struct registry *registry, struct error *err);

struct sandbox *registry_find(const struct registry *registry, const char *id);
void registry_add(struct registry *registry, struct sandbox *sandbox);
void registry_remove(struct sandbox *sandbox);

/* Derived rather than stored, so it is the same for every server and can be checked after the sandbox is
 * gone. */
struct digest registry_access_token(const struct registry *registry, const char *id);

void waiter_add(struct sandbox *sandbox, struct waiter *waiter, enum awaited awaited,
                void (*wake)(void *owner, struct sandbox *sandbox), void *owner);
void waiter_cancel(struct waiter *waiter);

/* Wakes those whose wait is over, judging by the sandbox's state and readings. */
void waiters_wake(struct sandbox *sandbox);
