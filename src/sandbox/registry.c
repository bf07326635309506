#include "sandbox/registry.h"

int registry_init(struct registry *registry, struct error *err)
{
    TAILQ_INIT(&registry->sandboxes);
    int r = policies_start(&registry->policies, registry->loop, registry->store, err);
    return r < 0 ? r : token_seed_read(registry->store, registry->token_seed, err);
}

/* Ids are random and ours, so any mixing will do. */
static size_t bucket_of(const char *id)
{
    size_t hash = 0;
    for (; *id; id++)
        hash = hash * 31 + (unsigned char)*id;
    return hash % REGISTRY_BUCKETS;
}

struct sandbox *registry_find(const struct registry *registry, const char *id)
{
    struct sandbox *sandbox;
    LIST_FOREACH (sandbox, &registry->buckets[bucket_of(id)], in_bucket)
        if (string_equal(sandbox->record.id, id))
            break;
    return sandbox;
}

void registry_add(struct registry *registry, struct sandbox *sandbox)
{
    LIST_INSERT_HEAD(&registry->buckets[bucket_of(sandbox->record.id)], sandbox, in_bucket);
    /* A new sandbox is the newest, and recovery goes from the newest to the oldest. */
    const struct sandbox *oldest = TAILQ_FIRST(&registry->sandboxes);
    if (oldest && sandbox->record.seq < oldest->record.seq)
        TAILQ_INSERT_HEAD(&registry->sandboxes, sandbox, in_order);
    else
        TAILQ_INSERT_TAIL(&registry->sandboxes, sandbox, in_order);
    registry->count++;
}

void registry_remove(struct sandbox *sandbox)
{
    LIST_REMOVE(sandbox, in_bucket);
    TAILQ_REMOVE(&sandbox->registry->sandboxes, sandbox, in_order);
    sandbox->registry->count--;
}

struct digest registry_access_token(const struct registry *registry, const char *id)
{
    return keyed_digest_of(registry->token_seed, id);
}

static void on_pinged(void *sandbox, int code, const char *message, json_t *result)
{
    waiters_wake(sandbox);
}

void waiter_add(struct sandbox *sandbox, struct waiter *waiter, enum awaited awaited,
                void (*wake)(void *owner, struct sandbox *sandbox), void *owner)
{
    *waiter =
        (struct waiter){.wake = wake, .owner = owner, .awaited = awaited, .reading = sandbox->readings_asked};
    LIST_INSERT_HEAD(&sandbox->waiters, waiter, entry);
    struct gateway_link *gateway = &sandbox->registry->gateway;
    if (awaited == AWAIT_EVIDENCE && gateway_may_have_reports(gateway))
        gateway_ping(gateway, &waiter->ping, GATEWAY_REPORTS_PATIENCE_MS, on_pinged, sandbox);
}

void waiter_cancel(struct waiter *waiter)
{
    gateway_request_cancel(&waiter->ping);
    if (waiter->wake)
        LIST_REMOVE(waiter, entry);
    waiter->wake = NULL;
}

static bool wait_is_over(const struct sandbox *sandbox, const struct waiter *waiter)
{
    return sandbox->record.state == SANDBOX_ENDED ||
           (waiter->awaited == AWAIT_START && sandbox->record.state == SANDBOX_RUNNING) ||
           ((waiter->awaited == AWAIT_READING || waiter->awaited == AWAIT_EVIDENCE) &&
            sandbox->readings_heard >= waiter->reading && !gateway_request_pending(&waiter->ping));
}

void waiters_wake(struct sandbox *sandbox)
{
    /* From the top again after each, since one may cancel or add others. */
    for (struct waiter *waiter = LIST_FIRST(&sandbox->waiters); waiter;) {
        if (!wait_is_over(sandbox, waiter)) {
            waiter = LIST_NEXT(waiter, entry);
            continue;
        }
        void (*wake)(void *, struct sandbox *) = waiter->wake;
        waiter_cancel(waiter);
        wake(waiter->owner, sandbox);
        waiter = LIST_FIRST(&sandbox->waiters);
    }
}
