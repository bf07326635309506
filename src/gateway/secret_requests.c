#include "gateway/secret_requests.h"

#include "base/log.h"
#include "gateway/gateway.h"
#include "gateway/report.h"

static json_t *list_secrets(const struct vault *vault, const char *owner, const char *after, size_t limit,
                            bool *ret_more)
{
    autojson json_t *page = json_array();
    const char *name = vault_name_after(vault, owner, after);
    for (; name && json_array_size(page) < limit; name = vault_name_after(vault, owner, name))
        if (json_array_append_new(page, vault_describe(vault, owner, name)) < 0)
            return NULL;
    *ret_more = name != NULL;
    return move_pointer(page);
}

static int forget_key(struct vault *vault, const char *key, struct error *err)
{
    int r = 0;
    for (const char *name; r == 0 && (name = vault_name_after(vault, key, ""));)
        r = vault_delete(vault, key, name, err);
    return r;
}

static int serve_one_secret(struct vault *vault, const char *verb, const char *key, json_t *packet,
                            json_t **ret_result, struct error *err)
{
    const char *asked = json_string_member(packet, "name");
    const char *value = json_string_member(packet, "value");
    const char *found = asked ? vault_find(vault, key, asked) : NULL;
    bool creating = string_equal(verb, "create");
    char name[NAME_SIZE];
    if (creating && found)
        return refuse(err, -EEXIST, "the secret \"%s\" exists already", found);
    if (!creating && !found)
        return refuse(err, -ENOENT, "there is no secret \"%.100s\"", asked ? asked : "");
    if (!asked || !copy_string(name, sizeof(name), creating ? asked : found))
        return refuse(err, -EINVAL, "a secret's name is " NAME_RULE);
    if (string_equal(verb, "delete"))
        return vault_delete(vault, key, name, err);

    json_t *metadata = json_object_get(packet, "metadata");
    int r =
        creating || string_equal(verb, "update")
            ? vault_set(vault, key, name, value ? value : "", json_is_null(metadata) ? NULL : metadata, err)
            : 0;
    if (r == 0)
        *ret_result = vault_describe(vault, key, name);
    return r;
}

int serve_secret_request(struct vault *vault, const char *verb, json_t *packet, json_t **ret_result,
                         struct error *err)
{
    /* This is what keeps the server from the operator's secrets. */
    const char *key = json_string_member(packet, "key");
    if (!key || !is_valid_name(key))
        return refuse(err, -EINVAL, "a request for a secret must name a key");
    if (string_equal(verb, "forget"))
        return forget_key(vault, key, err);
    if (!string_equal(verb, "list"))
        return serve_one_secret(vault, verb, key, packet, ret_result, err);

    const char *after = json_string_member(packet, "after");
    json_int_t limit = json_integer_value(json_object_get(packet, "limit"));
    bool more = false;
    json_t *page =
        list_secrets(vault, key, after ? after : "",
                     limit > 0 && limit < SECRETS_IN_PAGE_MAX ? (size_t)limit : SECRETS_IN_PAGE_MAX, &more);
    *ret_result = json_pack("{so sb}", "secrets", page, "more", more);
    return *ret_result ? 0 : fail(err, -ENOMEM, "list the secrets");
}

struct operator_call {
    struct http_exchange *exchange;
    struct gateway *gateway;
    bool answered;
};

/* Takes `value`. */
static void reply_json(struct http_exchange *exchange, int status, json_t *value)
{
    autofree_buffer struct buffer text = {0};
    append_json(&text, value);
    json_decref(value);
    if (text.failed)
        http_abort(exchange);
    else
        http_reply(exchange, status, "application/json", text.data, text.length);
}

static int change_secret(const struct operator_call *call, struct error *err)
{
    const struct http_request *request = http_request_of(call->exchange);
    const struct buffer *body = http_body(call->exchange);
    const char *name = after_prefix(request->path, "/secrets/");
    bool setting = string_equal(request->method, "PUT");
    if (!name || (!setting && !string_equal(request->method, "DELETE")))
        return refuse(err, -ENOENT, "there is no such route");
    if (strlen(buffer_string(body)) != body->length)
        return refuse(err, -EINVAL, "a secret cannot hold a NUL byte; is this UTF-16?");
    struct vault *vault = &call->gateway->vault;
    int r = setting ? vault_set(vault, OPERATOR, name, buffer_string(body), NULL, err)
                    : vault_delete(vault, OPERATOR, name, err);
    if (r == 0)
        report_installation_event(call->gateway, setting ? "secret.set" : "secret.delete",
                                  json_pack("{ss sI}", "name", name, "uid", (json_int_t)request->peer_uid));
    return r;
}

static void on_body(void *owner)
{
    struct operator_call *call = owner;
    struct http_exchange *exchange = call->exchange;
    const struct http_request *request = http_request_of(exchange);
    if (call->answered || (!http_body_complete(exchange) && http_body(exchange)->length <= SECRET_SIZE_MAX))
        return;
    call->answered = true;
    if (string_equal(request->method, "GET") && string_equal(request->path, "/secrets")) {
        bool more;
        reply_json(exchange, 200, list_secrets(&call->gateway->vault, OPERATOR, "", SIZE_MAX, &more));
        return;
    }
    struct error err;
    int r = change_secret(call, &err);
    if (r == 0)
        http_reply(exchange, 204, NULL, NULL, 0);
    else
        reply_json(exchange,
                   r == -ENOENT   ? 404
                   : r == -EINVAL ? 400
                   : r == -E2BIG  ? 413
                                  : 500,
                   json_pack("{so}", "message", json_lossy_string(err.message)));
}

void serve_operator(struct http_exchange *exchange, void *gateway)
{
    static const struct http_callbacks callbacks = {.on_body = on_body, .on_close = free};
    struct operator_call *call = malloc(sizeof(*call));
    if (!call) {
        http_abort(exchange);
        return;
    }
    *call = (struct operator_call){.exchange = exchange, .gateway = gateway};
    http_set_callbacks(exchange, &callbacks, call);
    on_body(call);
}
