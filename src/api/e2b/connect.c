#include "api/e2b/connect.h"

#include <endian.h>
#include <sys/param.h>

#include "api/base64.h"
#include "api/failure.h"
#include "api/fields.h"

#define STREAM_TYPE "application/connect+json"

enum {
    ENVELOPE_SIZE = 5,
    END_OF_STREAM = 0x02,
    /* Sooner than clients ask for, so that a proxy with a short idle limit leaves a quiet stream alone. */
    KEEPALIVE_S = 5,
};

int connect_begin(struct call *call, bool streaming, struct error *err)
{
    const char *expected = streaming ? STREAM_TYPE : "application/json";
    const char *type = http_header(call->exchange, "Content-Type");
    size_t length = strlen(expected);
    if (!type || strncasecmp(type, expected, length) != 0 || (type[length] && !strchr("; ", type[length])))
        return refuse(err, -WRONG_MEDIA_TYPE, "this call takes %s; berm has no binary Protobuf codec",
                      expected);
    call->dialect = streaming ? DIALECT_CONNECT_STREAM : DIALECT_CONNECT_UNARY;
    return 0;
}

int connect_take_message(struct buffer *bytes, size_t limit, json_t **ret_message, struct error *err)
{
    if (bytes->length < ENVELOPE_SIZE)
        return 0;
    uint32_t size;
    memcpy(&size, bytes->data + 1, sizeof(size));
    size = be32toh(size);
    if (bytes->data[0] != 0)
        return refuse(err, -EINVAL, "a message has the flags %#x; only plain, uncompressed ones are taken",
                      bytes->data[0]);
    if (size > limit)
        return refuse(err, -E2BIG, "a message is larger than the limit of %zu MiB", limit >> 20);
    if (bytes->length - ENVELOPE_SIZE < size)
        return 0;
    int r = parse_json_object(bytes->data + ENVELOPE_SIZE, size, ret_message, err);
    if (r == 0)
        buffer_consume(bytes, ENVELOPE_SIZE + size);
    return r;
}

int basic_user_parse(const char *authorization, char ret_user[NAME_SIZE], struct error *err)
{
    autofree_buffer struct buffer decoded = {0};
    const char *encoded = after_prefix(authorization, "Basic ");
    if (!encoded || base64_decode(&decoded, encoded) < 0 || strlen(buffer_string(&decoded)) != decoded.length)
        return refuse(err, -AGENT_UNKNOWN_USER,
                      "invalid username: Authorization must be Basic, with a user's name");
    const char *text = buffer_string(&decoded);
    if (!format_string(ret_user, NAME_SIZE, "%.*s", (int)strcspn(text, ":"), text))
        return refuse(err, -AGENT_UNKNOWN_USER, "invalid username: it is longer than %d bytes",
                      NAME_LENGTH_MAX);
    return 0;
}

int connect_user(const struct call *call, char ret_user[NAME_SIZE], struct error *err)
{
    const char *authorization = http_header(call->exchange, "Authorization");
    ret_user[0] = 0;
    return authorization ? basic_user_parse(authorization, ret_user, err) : 0;
}

int connect_timeout(const struct call *call, int64_t *ret_ms, struct error *err)
{
    const char *text = http_header(call->exchange, "Connect-Timeout-Ms");
    uint64_t ms = 0;
    if (text && parse_unsigned(text, TIMEOUT_MS_MAX, &ms) < 0)
        return refuse(err, -EINVAL, "Connect-Timeout-Ms must be a whole number of milliseconds");
    *ret_ms = (int64_t)ms;
    return 0;
}

int connect_keep_alive(struct call *call, call_step *keepalive, struct error *err)
{
    const char *text = http_header(call->exchange, "Keepalive-Ping-Interval");
    uint64_t seconds;
    if (!text || parse_unsigned(text, KEEPALIVE_S, &seconds) < 0 || seconds == 0)
        seconds = KEEPALIVE_S;
    return call_keep_alive(call, (int64_t)seconds * 1000, keepalive, err);
}

static void send_envelope(struct call *call, uint8_t flags, const void *json, size_t size)
{
    if (!http_reply_begun(call->exchange))
        http_reply_begin(call->exchange, 200, STREAM_TYPE, -1);
    uint32_t length = htobe32((uint32_t)size);
    uint8_t envelope[ENVELOPE_SIZE] = {flags};
    memcpy(envelope + 1, &length, sizeof(length));
    http_reply_write(call->exchange, envelope, sizeof(envelope));
    http_reply_write(call->exchange, json, size);
}

static int send_value(struct call *call, uint8_t flags, json_t *value, struct error *err)
{
    autofree_buffer struct buffer text = {0};
    append_json(&text, value);
    json_decref(value);
    if (text.failed)
        return fail(err, -ENOMEM, "compose a message");
    send_envelope(call, flags, text.data, text.length);
    return 0;
}

int connect_send(struct call *call, json_t *message, struct error *err)
{
    return send_value(call, 0, message, err);
}

int connect_send_text(struct call *call, const char *json, size_t size, struct error *err)
{
    send_envelope(call, 0, json, size);
    return 0;
}

int connect_end_stream(struct call *call, const char *code, const char *message, struct error *err)
{
    json_t *end = code ? json_pack("{s{ss so}}", "error", "code", code, "message", json_lossy_string(message))
                       : json_object();
    int r = send_value(call, END_OF_STREAM, end, err);
    if (r == 0)
        call_end_stream(call);
    return r;
}

int connect_answer_empty(struct call *call, struct reader *answer, struct error *err)
{
    return call_reply_json(call, 200, json_object(), err);
}
