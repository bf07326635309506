/* Managing keys. A change is on disk before it is acknowledged, and a token is shown once. */
#include "api/access.h"
#include "api/berm/berm.h"
#include "api/fields.h"
#include "base/random.h"
#include "sandbox/revoked_keys.h"

/* Some E2B clients refuse a key of any other shape. */
#define TOKEN_PREFIX "e2b_"

enum {
    TOKEN_DIGITS = 48
};

struct issued {
    struct key key;
    char token[sizeof(TOKEN_PREFIX) + TOKEN_DIGITS];
    int status;
    struct revoked_key namesake; /* while a new key waits for this one's secrets to go */
};

enum {
    NEW_KEY = 1 << 0,
    END_OTHER_TOKENS = 1 << 1,
};

int berm_list_keys(struct call *call, struct error *err)
{
    json_t *keys;
    int r = keys_list(call->api->registry.store, &keys, err);
    return r < 0 ? r : call_reply_json(call, 200, keys, err);
}

static void wipe_token(void *state)
{
    explicit_bzero(state, sizeof(struct issued));
}

static int reply_with_token(struct call *call, struct error *err)
{
    const struct issued *issued = call->state;
    http_reply_header(call->exchange, "Cache-Control", "no-store");
    return call_reply_json(call, issued->status,
                           json_pack("{ss ss ss ss}", "name", issued->key.name, "role",
                                     ROLE_NAMES[issued->key.role], "policy", issued->key.policy, "token",
                                     issued->token),
                           err);
}

static int issue(struct call *call, const struct key *key, unsigned steps, struct error *err)
{
    struct issued *issued = call->state ? call->state : call_new_state(call, sizeof(*issued), wipe_token);
    if (!issued)
        return fail(err, -ENOMEM, "issue a token");
    *issued =
        (struct issued){.key = *key, .token = TOKEN_PREFIX, .status = steps & END_OTHER_TOKENS ? 200 : 201};
    random_string(issued->token + strlen(TOKEN_PREFIX), TOKEN_DIGITS, HEX_ALPHABET);

    struct store *store = call->api->registry.store;
    int r = store_begin(store, err);
    if (r < 0)
        return r;
    if (steps & NEW_KEY)
        r = key_insert(store, key, err);
    if (r == 0 && (steps & END_OTHER_TOKENS))
        r = key_delete_tokens(store, key->name, err);
    if (r == 0)
        r = key_add_token(store, key->name, digest_of(issued->token, strlen(issued->token)).hex, err);
    if (r == 0)
        r = call_record(
            call,
            steps & NEW_KEY            ? "key.create"
            : steps & END_OTHER_TOKENS ? "key.rotate"
                                       : "key.token",
            json_pack("{ss ss ss}", "name", key->name, "role", ROLE_NAMES[key->role], "policy", key->policy),
            err);
    r = store_finish(store, r, err);
    if (r == 0)
        call_await_sync(call, reply_with_token);
    return r;
}

static call_gateway_answer on_namesake_purged;

/* Secrets go by the key's name, so a revoked key's must be gone before the name is used again. */
static int insert_key(struct call *call, struct error *err)
{
    struct issued *issued = call->state;
    struct key key = issued->key;
    int r = revoked_key_find(call->api->registry.store, key.name, &issued->namesake, err);
    if (r > 0)
        call_ask_gateway(call, revoked_key_request(key.name), on_namesake_purged);
    if (r != 0)
        return r < 0 ? r : 0;
    r = issue(call, &key, NEW_KEY, err);
    return r == -EEXIST ? refuse(err, r, "the key \"%s\" exists already", key.name) : r;
}

static int on_namesake_purged(struct call *call, int code, const char *message, json_t *result,
                              struct error *err)
{
    const struct issued *issued = call->state;
    if (code < 0)
        return refuse(
            err, code,
            "the secrets of the revoked key \"%s\" must be deleted before its name is used again: %s",
            issued->key.name, message);
    int r = revoked_key_settle(call->api->registry.store, issued->namesake.seq, err);
    /* The wait may have been long enough for the caller's own key to be revoked. */
    return r < 0 || (r = authenticate_key(call, err)) < 0 ? r : insert_key(call, err);
}

static int create(struct call *call, const char *name, const char *role, const char *policy_name,
                  struct error *err)
{
    if (!is_valid_name(name))
        return refuse(err, -EINVAL, "a key's name is " NAME_RULE);
    if (string_equal(name, LOCAL_KEY_NAME))
        return refuse(err, -EINVAL,
                      "the name \"" LOCAL_KEY_NAME "\" stands for the admin socket; choose another");
    struct key key;
    const struct cached_policy *policy;
    int r = role_parse(role, &key.role, err);
    if (r < 0 || (r = policies_get(&call->api->registry.policies, policy_name, &policy, err)) < 0)
        return r;
    copy_string(key.name, sizeof(key.name), name);
    copy_string(key.policy, sizeof(key.policy), policy_name);
    struct issued *issued = call_new_state(call, sizeof(*issued), wipe_token);
    if (!issued)
        return fail(err, -ENOMEM, "create a key");
    issued->key = key;
    return insert_key(call, err);
}

static int find(struct call *call, struct key *ret_key, struct error *err)
{
    int r = key_find(call->api->registry.store, call->parameters[0], ret_key, err);
    return r == -ENOENT ? refuse(err, r, "there is no key \"%.100s\"", call->parameters[0]) : r;
}

int berm_create_key(struct call *call, struct error *err)
{
    static const char *const known[] = {"name", "role", "policy", NULL};
    const char *name = "", *role = "agent", *policy = "default";
    int r = refuse_unknown_fields(call->body, known, err);
    if (r < 0 || (r = field_string(call->body, "name", &name, err)) < 0 ||
        (r = field_string(call->body, "role", &role, err)) < 0 ||
        (r = field_string(call->body, "policy", &policy, err)) < 0)
        return r;
    return create(call, name, role, policy, err);
}

int berm_issue_token(struct call *call, struct error *err)
{
    static const char *const known[] = {"policy", NULL};
    const char *policy = NULL;
    int r = refuse_unknown_fields(call->body, known, err);
    if (r < 0 || (r = field_string(call->body, "policy", &policy, err)) < 0)
        return r;
    struct key key;
    r = find(call, &key, err);
    if (r == -ENOENT)
        return create(call, call->parameters[0], "agent", policy ? policy : "default", err);
    if (r == 0 && policy && !string_equal(policy, key.policy))
        return refuse(err, -EBUSY, "the key \"%s\" is bound to policy \"%s\"; name another key", key.name,
                      key.policy);
    return r < 0 ? r : issue(call, &key, 0, err);
}

int berm_rotate_key(struct call *call, struct error *err)
{
    static const char *const known[] = {NULL};
    struct key key;
    int r = refuse_unknown_fields(call->body, known, err);
    if (r < 0 || (r = find(call, &key, err)) < 0)
        return r;
    return issue(call, &key, END_OTHER_TOKENS, err);
}

/* Its sandboxes end too: their own tokens would otherwise go on working. */
int berm_revoke_key(struct call *call, struct error *err)
{
    struct registry *registry = &call->api->registry;
    struct key key;
    int r = find(call, &key, err);
    if (r < 0)
        return r;
    struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &registry->sandboxes, in_order)
        if (string_equal(sandbox->record.key, key.name))
            sandbox_kill(sandbox, &call->actor,
                         reason_make("key_revoked", "", "", "killed: key \"%s\" was revoked", key.name));

    r = store_begin(registry->store, err);
    if (r < 0)
        return r;
    r = key_delete(registry->store, key.name, err);
    if (r == 0)
        r = call_record(call, "key.revoke", json_pack("{ss}", "name", key.name), err);
    r = store_finish(registry->store, r, err);
    if (r < 0)
        return r;
    revoked_keys_purge(registry);
    call_await_sync(call, call_reply_empty);
    return 0;
}
