#include "sandbox/policies.h"

#include "base/log.h"
#include "policy/files.h"
#include "store/events.h"

enum {
    REFRESH_INTERVAL_S = 1
};

static void describe_stand_in(const struct cached_policy *cached, struct error *ret_warning)
{
    error_set(ret_warning, "policy \"%s\" has a mistake, so its last sound version stays in force: %s",
              cached->name, cached->mistake.message);
}

static void refresh(struct policies *policies, struct cached_policy *cached)
{
    if (policy_cache_refresh(cached) != POLICY_REJECTED || !cached->usable)
        return;
    struct error warning;
    describe_stand_in(cached, &warning);
    log_line("%s", warning.message);
    event_note(
        policies->store, "policy.rejected", NULL, NULL,
        json_pack("{ss so}", "policy", cached->name, "message", json_lossy_string(cached->mistake.message)));
}

/* A version that narrows a policy must be seen even if no request comes before the next edit breaks it. */
static void on_timer(evutil_socket_t fd, short events, void *context)
{
    struct policies *policies = context;
    struct cached_policy *cached;
    LIST_FOREACH (cached, &policies->cache, entry)
        refresh(policies, cached);
}

int policies_start(struct policies *policies, struct event_base *loop, struct store *store, struct error *err)
{
    policies->store = store;
    policies->timer = event_new(loop, -1, EV_PERSIST, on_timer, policies);
    if (!policies->timer || evtimer_add(policies->timer, &(struct timeval){.tv_sec = REFRESH_INTERVAL_S}) < 0)
        return fail(err, -ENOMEM, "watch the policies");
    return 0;
}

void policies_stop(struct policies *policies)
{
    if (policies->timer)
        event_free(move_pointer(policies->timer));
    policy_cache_free(&policies->cache);
}

int policies_get(struct policies *policies, const char *name, const struct cached_policy **ret_cached,
                 struct error *err)
{
    char path[PATH_MAX];
    if (policy_path(name, path, err) < 0)
        return -EINVAL;
    struct cached_policy *cached = policy_cache_entry(&policies->cache, name);
    if (!cached)
        return fail(err, -ENOMEM, "read policy \"%s\"", name);
    refresh(policies, cached);
    if (cached->usable) {
        *ret_cached = cached;
        return 0;
    }
    int r = refuse(err, cached->status == -ENOENT ? -ENOENT : -EUCLEAN, "policy \"%s\" cannot be used: %s",
                   name, cached->mistake.message);
    /* Callers choose the names. */
    policy_cache_drop(cached);
    return r;
}

bool policies_warning(const struct policies *policies, const char *name, struct error *ret_warning)
{
    const struct cached_policy *cached;
    LIST_FOREACH (cached, &policies->cache, entry) {
        if (string_equal(cached->name, name) && cached->usable && cached->status != 0) {
            describe_stand_in(cached, ret_warning);
            return true;
        }
    }
    return false;
}
