/* E2B's secrets. They belong to the caller's key, and only the gateway keeps them. A value passes through
 * here on its way in, and must reach no event, log or reply. */
#include <ctype.h>

#include "api/e2b/e2b.h"
#include "api/failure.h"
#include "api/fields.h"
#include "base/clock.h"
#include "policy/narrowing.h"
#include "wire/gateway_protocol.h"

#define ID_PREFIX "sec_"

/* Names have no case. False if no secret can have this name or id. */
static bool read_name(const char *text, char ret_name[NAME_SIZE])
{
    if (!copy_string(ret_name, NAME_SIZE, text))
        return false;
    for (char *letter = ret_name; *letter; letter++)
        *letter = (char)tolower((unsigned char)*letter);
    return is_valid_name(ret_name);
}

static int read_selector(const struct call *call, char ret_name[NAME_SIZE], struct error *err)
{
    return read_name(call->parameters[0], ret_name) ? 0 : refuse(err, -ENOENT, "there is no such secret");
}

/* Takes `fields`. The key is the caller's, whatever its role: that is all that keeps owners apart. */
static int ask(struct call *call, const char *type, json_t *fields, call_gateway_answer *then,
               struct error *err)
{
    autojson json_t *packet = fields;
    if (json_object_update_new(packet, json_pack("{ss ss}", "type", type, "key", call->key.name)) < 0)
        return fail(err, -ENOMEM, "ask the gateway");
    call_ask_gateway(call, move_pointer(packet), then);
    return 0;
}

static json_t *describe_time(const json_t *secret, const char *name)
{
    return json_string(timestamp_format(json_integer_value(json_object_get(secret, name))).text);
}

static json_t *describe(const json_t *secret)
{
    const char *name = json_string_member(secret, "name");
    json_t *metadata = json_object_get(secret, "metadata");
    if (!name)
        return NULL;
    return json_pack("{ss ss sO so so so sb so}", "secretID", json_string_member(secret, "id"), "name", name,
                     "currentVersion", json_object_get(secret, "version"), "metadata",
                     json_is_object(metadata) ? json_incref(metadata) : json_object(), "createdAt",
                     describe_time(secret, "created_ms"), "updatedAt", describe_time(secret, "updated_ms"),
                     "randomizedPlaceholder", false, "placeholder",
                     json_sprintf(SECRET_REFERENCE_PREFIX "%s}", name));
}

static int on_created(struct call *call, int code, const char *message, json_t *result, struct error *err)
{
    return code < 0 ? refuse(err, code, "%s", message) : call_reply_json(call, 201, describe(result), err);
}

static int on_found(struct call *call, int code, const char *message, json_t *result, struct error *err)
{
    return code < 0 ? refuse(err, code, "%s", message) : call_reply_json(call, 200, describe(result), err);
}

static int on_deleted(struct call *call, int code, const char *message, json_t *result, struct error *err)
{
    return code < 0 ? refuse(err, code, "%s", message) : call_reply_empty(call, err);
}

static int on_listed(struct call *call, int code, const char *message, json_t *result, struct error *err)
{
    if (code < 0)
        return refuse(err, code, "%s", message);
    const json_t *secrets = json_object_get(result, "secrets");
    autojson json_t *page = json_array();
    const char *last = NULL;
    for (size_t i = 0; i < json_array_size(secrets); i++) {
        last = json_string_member(json_array_get(secrets, i), "name");
        if (json_array_append_new(page, describe(json_array_get(secrets, i))) < 0)
            return fail(err, -ENOMEM, "list the secrets");
    }
    if (json_is_true(json_object_get(result, "more")) && last && is_valid_name(last))
        http_reply_header(call->exchange, "X-Next-Token", last);
    return call_reply_json(call, 200, move_pointer(page), err);
}

static int check_metadata(json_t *metadata, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach (metadata, name, value)
        if (!json_is_string(value))
            return refuse(err, -EINVAL, "'metadata' must be an object of strings");
    if (metadata && json_dumpb(metadata, NULL, 0, JSON_COMPACT) > SECRET_METADATA_SIZE_MAX)
        return refuse(err, -E2BIG, "'metadata' is larger than the limit of %d bytes",
                      SECRET_METADATA_SIZE_MAX);
    return 0;
}

/* The gateway judges the value. Sizes are checked here too, as a packet that is too large breaks the link. */
static int store(struct call *call, const char *type, const char *name, call_gateway_answer *then,
                 struct error *err)
{
    const char *value = NULL;
    json_t *metadata = NULL;
    int r = field_string(call->body, "value", &value, err);
    if (r < 0 || (r = field_object(call->body, "metadata", &metadata, err)) < 0 ||
        (r = check_metadata(metadata, err)) < 0)
        return r;
    if (!value || !*value || strlen(value) > SECRET_SIZE_MAX)
        return refuse(err, value && *value ? -E2BIG : -EINVAL, "'value' takes 1 to %d bytes",
                      SECRET_SIZE_MAX);
    r = call_record(call, "secret.set", json_pack("{ss}", "name", name), err);
    return r < 0
               ? r
               : ask(call, type, json_pack("{ss ss sO*}", "name", name, "value", value, "metadata", metadata),
                     then, err);
}

int e2b_create_secret(struct call *call, struct error *err)
{
    const char *asked = "";
    bool randomized = false;
    char name[NAME_SIZE];
    int r = field_string(call->body, "name", &asked, err);
    if (r < 0 || (r = field_bool(call->body, "randomizedPlaceholder", &randomized, err)) < 0)
        return r;
    if (randomized)
        return refuse_unbuilt("randomized placeholders", err);
    if (!read_name(asked, name) || after_prefix(name, ID_PREFIX))
        return refuse(err, -EINVAL, "a secret's name is " NAME_RULE ", and not with " ID_PREFIX);
    return store(call, "secret.create", name, on_created, err);
}

int e2b_update_secret(struct call *call, struct error *err)
{
    char name[NAME_SIZE];
    int r = read_selector(call, name, err);
    return r < 0 ? r : store(call, "secret.update", name, on_found, err);
}

int e2b_get_secret(struct call *call, struct error *err)
{
    char name[NAME_SIZE];
    int r = read_selector(call, name, err);
    return r < 0 ? r : ask(call, "secret.get", json_pack("{ss}", "name", name), on_found, err);
}

int e2b_delete_secret(struct call *call, struct error *err)
{
    char name[NAME_SIZE];
    int r = read_selector(call, name, err);
    if (r < 0)
        return r;
    /* Taking a right away never waits for the record. */
    event_note(call->api->registry.store, "secret.delete", &call->actor, NULL,
               json_pack("{ss}", "name", name));
    return ask(call, "secret.delete", json_pack("{ss}", "name", name), on_deleted, err);
}

int e2b_list_secrets(struct call *call, struct error *err)
{
    int64_t limit = SECRETS_IN_PAGE_MAX;
    const char *after = query_string(call, "nextToken", NULL);
    int r = field_integer(call->query, "limit", 1, SECRETS_IN_PAGE_MAX, &limit, err);
    if (r < 0)
        return r;
    if (after && !is_valid_name(after))
        return refuse(err, -EINVAL, "'nextToken' must be an earlier reply's X-Next-Token");
    return ask(call, "secret.list", json_pack("{ss* sI}", "after", after, "limit", (json_int_t)limit),
               on_listed, err);
}
