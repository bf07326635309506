/* Which sandbox an envd request is for, and whether it may reach it. */
#include <ctype.h>
#include <openssl/sha.h>

#include "api/access.h"
#include "api/base64.h"
#include "api/e2b/e2b.h"
#include "api/failure.h"
#include "api/fields.h"
#include "api/router.h"
#include "base/clock.h"

enum {
    ENVD_PORT = 49983,
    INTERPRETER_PORT = 49999,
    HOST_LABEL_SIZE = 64,
};

int port_parse(const char *text, size_t length, uint16_t *ret_port)
{
    char digits[sizeof("65535")];
    uint64_t port;
    if (length == 0 || length >= sizeof(digits) || text[0] == '0' || memchr(text, 0, length))
        return -EINVAL;
    memcpy(digits, text, length);
    digits[length] = 0;
    if (parse_unsigned(digits, UINT16_MAX, &port) < 0)
        return -EINVAL;
    *ret_port = (uint16_t)port;
    return 0;
}

int sandbox_host_parse(const char *host, uint16_t *ret_port, char ret_id[SANDBOX_ID_SIZE])
{
    size_t port_length = strcspn(host, "-");
    char id[SANDBOX_ID_SIZE];
    if (!host[port_length] || strcspn(host + port_length + 1, ".") != SANDBOX_ID_LENGTH)
        return -EINVAL;
    copy_string(id, sizeof(id), host + port_length + 1);
    if (!is_sandbox_id(id) || port_parse(host, port_length, ret_port) < 0)
        return -EINVAL;
    copy_string(ret_id, SANDBOX_ID_SIZE, id);
    return 0;
}

/* The host name decides if it names a sandbox, so that a page on one sandbox's name cannot address another.
 * `ret_id` is "" if the request names none. */
static int read_destination(const struct call *call, uint16_t *ret_port, char ret_id[SANDBOX_ID_SIZE],
                            struct error *err)
{
    const char *host = http_header(call->exchange, "Host");
    char label[HOST_LABEL_SIZE] = "";
    for (size_t i = 0; host && host[i] && i < sizeof(label) - 1; i++)
        label[i] = (char)tolower((unsigned char)host[i]);
    if (sandbox_host_parse(label, ret_port, ret_id) == 0)
        return 0;
    const char *id = http_header(call->exchange, "E2b-Sandbox-Id");
    const char *port = http_header(call->exchange, "E2b-Sandbox-Port");
    *ret_port = ENVD_PORT;
    if (port && port_parse(port, strlen(port), ret_port) < 0)
        return refuse(err, -EINVAL, "E2b-Sandbox-Port must be a port number, from 1 to 65535");
    /* No sandbox has an id of another shape, and it is answered as any unknown one. */
    copy_string(ret_id, SANDBOX_ID_SIZE, !id ? "" : is_sandbox_id(id) ? id : "?");
    return 0;
}

int refuse_other_ports(struct call *call, struct error *err)
{
    uint16_t port;
    char id[SANDBOX_ID_SIZE];
    int r = read_destination(call, &port, id, err);
    if (r < 0 || port == ENVD_PORT)
        return r;
    return refuse_unbuilt(port == INTERPRETER_PORT ? "the code interpreter" : "previews of a sandbox's ports",
                          err);
}

/* Any origin will do, since access rests on a token in a header or a signature, and never on a cookie. */
bool answer_cors(struct call *call)
{
    struct http_exchange *exchange = call->exchange;
    bool preflight = string_equal(http_request_of(exchange)->method, "OPTIONS");
    if (preflight || http_header(exchange, "Origin"))
        http_reply_header(exchange, "Access-Control-Allow-Origin", "*");
    if (!preflight)
        return false;
    const char *asked = http_header(exchange, "Access-Control-Request-Headers");
    http_reply_header(exchange, "Access-Control-Allow-Methods", "GET, POST");
    http_reply_header(exchange, "Access-Control-Allow-Headers", asked ? asked : "*");
    http_reply_header(exchange, "Access-Control-Max-Age", "7200");
    struct error ignored;
    return call_reply_empty(call, &ignored) == 0;
}

static bool signature_fits(const struct call *call, const struct digest *token, const struct buffer *offered)
{
    const char *expiry = query_string(call, "signature_expiration", NULL);
    bool reading = string_equal(http_request_of(call->exchange)->method, "GET");
    autofree_buffer struct buffer text = {0};
    buffer_printf(&text, "%s:%s:%s:%s%s%s", query_string(call, "path", ""), reading ? "read" : "write",
                  query_string(call, "username", ""), token->hex, expiry ? ":" : "", expiry ? expiry : "");
    struct digest expected;
    hex_encode(offered->data, SHA256_DIGEST_LENGTH, expected.hex);
    return !text.failed && secrets_equal(digest_of(text.data, text.length).hex, expected.hex);
}

/* Behind a single URL a signed link names no sandbox, so it belongs to the one whose token reproduces it. */
static int check_signature(struct call *call, const char *signature, struct error *err)
{
    autofree_buffer struct buffer offered = {0};
    const char *encoded = after_prefix(signature, "v1_");
    int64_t expiry = INT64_MAX;
    /* A colon in the user would let one signature stand for another path and operation. */
    if (!encoded || base64_decode(&offered, encoded) < 0 || offered.length != SHA256_DIGEST_LENGTH ||
        strlen(query_string(call, "path", "")) >= PATH_MAX ||
        strlen(query_string(call, "username", "")) > NAME_LENGTH_MAX ||
        strchr(query_string(call, "username", ""), ':') ||
        strlen(query_string(call, "signature_expiration", "")) > NAME_LENGTH_MAX ||
        field_integer(call->query, "signature_expiration", INT64_MIN + 1, INT64_MAX, &expiry, err) < 0)
        return reject_caller(call, "invalid signature", err);
    if (expiry < clock_wall_ms() / 1000)
        return reject_caller(call, "signature is already expired", err);

    const struct sandbox *sandbox = call_sandbox(call);
    if (call->sandbox_id[0])
        return sandbox && signature_fits(call, &sandbox->access_token, &offered)
                   ? 0
                   : reject_caller(call, "invalid signature", err);
    TAILQ_FOREACH (sandbox, &call->api->registry.sandboxes, in_order) {
        if (signature_fits(call, &sandbox->access_token, &offered)) {
            copy_string(call->sandbox_id, sizeof(call->sandbox_id), sandbox->record.id);
            return 0;
        }
    }
    return reject_caller(call, "invalid signature", err);
}

static bool has_token(const struct call *call)
{
    const char *offered = http_header(call->exchange, "X-Access-Token");
    const struct sandbox *sandbox = call_sandbox(call);
    struct digest token =
        sandbox ? sandbox->access_token : registry_access_token(&call->api->registry, call->sandbox_id);
    return offered && call->sandbox_id[0] && secrets_equal(offered, token.hex);
}

/* Behind a single URL, older SDKs name a sandbox by nothing but its token. One that fits none is answered as
 * an unknown id is, which is how they learn that their sandbox has ended. */
static void find_by_token(struct call *call, const char *offered)
{
    const char *id = "?";
    const struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &call->api->registry.sandboxes, in_order)
        if (secrets_equal(offered, sandbox->access_token.hex))
            id = sandbox->record.id;
    copy_string(call->sandbox_id, sizeof(call->sandbox_id), id);
}

int authenticate_envd(struct call *call, struct error *err)
{
    uint16_t port;
    int r = read_destination(call, &port, call->sandbox_id, err);
    if (r < 0)
        return r;
    const char *signature =
        call->route->access == ACCESS_ENVD_SIGNED ? query_string(call, "signature", NULL) : NULL;
    const char *token = http_header(call->exchange, "X-Access-Token");
    if (!call->sandbox_id[0] && token && !signature)
        find_by_token(call, token);
    bool token_fits = has_token(call);

    struct sandbox *sandbox;
    if (call->sandbox_id[0] && (r = call_running_sandbox(call, &sandbox, err)) < 0) {
        /* Why it ended is only for those who could reach it. */
        if (!token_fits)
            call->sandbox_id[0] = 0;
        return r;
    }
    if (!token_fits && signature)
        r = check_signature(call, signature, err);
    else if (!call->sandbox_id[0])
        r = reject_caller(call, "the request names no sandbox, in E2b-Sandbox-Id or its host name", err);
    else if (!token_fits && call->route->access != ACCESS_ENVD_OPEN)
        r = reject_caller(call, "the sandbox's access token is missing or wrong", err);
    if (r == 0)
        copy_string(call->actor.key, sizeof(call->actor.key), call_sandbox(call)->record.key);
    return r;
}
