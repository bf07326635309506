#include "api/access.h"

#include "api/failure.h"
#include "api/router.h"
#include "base/clock.h"

enum {
    REJECTION_RECORD_INTERVAL_MS = 1000
};

int reject_caller(struct call *call, const char *message, struct error *err)
{
    struct api *api = call->api;
    api->rejections_unrecorded++;
    if (clock_boot_ms() - api->rejections_recorded_ms >= REJECTION_RECORD_INTERVAL_MS) {
        event_note(api->registry.store, "login.rejected", NULL, NULL,
                   json_pack("{sI}", "count", (json_int_t)api->rejections_unrecorded));
        api->rejections_recorded_ms = clock_boot_ms();
        api->rejections_unrecorded = 0;
    }
    return refuse(err, -NOT_AUTHENTICATED, "%s", message);
}

static int find_key(struct call *call, struct error *err)
{
    const struct http_request *request = http_request_of(call->exchange);
    if (request->local) {
        call->key = (struct key){.name = LOCAL_KEY_NAME, .policy = "default", .role = ROLE_ADMIN};
        call->actor = (struct actor){.has_uid = true, .uid = request->peer_uid};
        return 0;
    }

    const char *token = http_header(call->exchange, "X-API-Key");
    const char *authorization = http_header(call->exchange, "Authorization");
    if (!token && authorization)
        token = after_prefix(authorization, "Bearer ");
    if (!token)
        return reject_caller(call, "an API key is needed, in the header X-API-Key; `berm env` issues one",
                             err);
    /* A lookup by digest reveals nothing useful through its timing. */
    int r =
        key_find_by_token(call->api->registry.store, digest_of(token, strlen(token)).hex, &call->key, err);
    return r == -ENOENT ? reject_caller(call, "the API key is not valid", err) : r;
}

int authenticate_key(struct call *call, struct error *err)
{
    int r = find_key(call, err);
    if (r < 0)
        return r;
    copy_string(call->actor.key, sizeof(call->actor.key), call->key.name);

    enum access access = call->route->access;
    enum role role = call->key.role;
    if (role == ROLE_ADMIN || access == ACCESS_READ || (access == ACCESS_ACT && role == ROLE_AGENT))
        return 0;
    return refuse_with_reason(call, -NOT_ALLOWED_BY_ROLE,
                              reason_make("role_denied", "role", ROLE_NAMES[role],
                                          "refused: key \"%s\" has the role %s, and this needs %s",
                                          call->key.name, ROLE_NAMES[role],
                                          access == ACCESS_ADMIN ? "admin" : "agent or admin"),
                              err);
}

const char *visible_key(const struct call *call)
{
    return call->key.role == ROLE_AGENT ? call->key.name : NULL;
}

bool may_see(const struct call *call, const struct sandbox_record *record)
{
    return !visible_key(call) || string_equal(record->key, visible_key(call));
}

int select_sandbox(struct call *call, const char *id, struct error *err)
{
    autofree_record struct sandbox_record stored = {0};
    const struct sandbox *sandbox = registry_find(&call->api->registry, id);
    int r = sandbox ? 1 : sandbox_record_find(call->api->registry.store, id, &stored, err);
    if (r < 0)
        return r;
    if (r == 0 || !may_see(call, sandbox ? &sandbox->record : &stored))
        return refuse(err, -ENOENT, "The sandbox was not found: there is no sandbox %.64s", id);
    copy_string(call->sandbox_id, sizeof(call->sandbox_id), id);
    return 0;
}
