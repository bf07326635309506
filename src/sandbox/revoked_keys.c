#include "sandbox/revoked_keys.h"

#include "base/log.h"
#include "store/keys.h"

json_t *revoked_key_request(const char *name)
{
    return json_pack("{ss ss}", "type", "secret.forget", "key", name);
}

static void on_forgotten(void *owner, int code, const char *message, json_t *result)
{
    struct registry *registry = owner;
    struct error err;
    int r = code < 0 ? refuse(&err, code, "%s", message)
                     : revoked_key_settle(registry->store, registry->purged_key.seq, &err);
    if (r < 0)
        log_line("the secrets of the revoked key \"%s\" are not deleted yet: %s", registry->purged_key.name,
                 err.message);
    else
        revoked_keys_purge(registry);
}

void revoked_keys_purge(struct registry *registry)
{
    if (!registry->gateway.greeted || gateway_request_pending(&registry->purge))
        return;
    struct error err;
    int r = revoked_key_find(registry->store, NULL, &registry->purged_key, &err);
    if (r < 0)
        log_line("%s", err.message);
    if (r > 0)
        gateway_ask(&registry->gateway, &registry->purge, revoked_key_request(registry->purged_key.name),
                    on_forgotten, registry);
}
