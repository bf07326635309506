/* What a handler sees of a request, and the bytes of its reply. */
#include <assert.h>
#include <strings.h>
#include <time.h>

#include "base/json.h"
#include "base/text.h"
#include "http/connection.h"

enum {
    CONGESTION_SIZE = 128 * 1024
};

struct http_exchange *exchange_new(struct http_connection *connection)
{
    struct http_exchange *exchange = calloc(1, sizeof(*exchange));
    if (!exchange)
        return NULL;

    struct http_parser *parser = &connection->parser;
    char *path = (char *)parser->head.data;
    char *query = strchrnul(path, '?');
    if (*query)
        *query++ = 0;
    const char *expectation = http_parser_header(parser, "expect");
    *exchange = (struct http_exchange){
        .connection = connection,
        .request = {.method = parser->method,
                    .path = path,
                    .query = query,
                    .content_length = parser->content_length,
                    .local = connection->transport.local,
                    .peer_uid = connection->transport.peer_uid},
        .continue_awaited =
            !parser->version_1_0 && expectation && strcasecmp(expectation, "100-continue") == 0,
        .keep_alive = parser->keep_alive,
    };
    return exchange;
}

void exchange_free(struct http_exchange *exchange)
{
    buffer_free(&exchange->body);
    buffer_free(&exchange->reply_headers);
    free(exchange);
}

void exchange_send_continue(struct http_exchange *exchange)
{
    if (exchange->continue_awaited)
        buffer_append_string(&exchange->connection->output, "HTTP/1.1 100 Continue\r\n\r\n");
    exchange->continue_awaited = false;
}

void http_set_callbacks(struct http_exchange *exchange, const struct http_callbacks *callbacks, void *owner)
{
    exchange->callbacks = callbacks ? *callbacks : (struct http_callbacks){0};
    exchange->owner = owner;
    exchange->body_unannounced = exchange->body.length > 0 || exchange->body_complete;
    connection_schedule(exchange->connection);
}

const struct http_request *http_request_of(const struct http_exchange *exchange)
{
    return &exchange->request;
}

const char *http_header(const struct http_exchange *exchange, const char *name)
{
    return http_parser_header(&exchange->connection->parser, name);
}

bool http_header_at(const struct http_exchange *exchange, size_t index, const char **ret_name,
                    const char **ret_value)
{
    return http_parser_header_at(&exchange->connection->parser, index, ret_name, ret_value);
}

const struct buffer *http_body(const struct http_exchange *exchange)
{
    return &exchange->body;
}

void http_body_consume(struct http_exchange *exchange, size_t size)
{
    buffer_consume(&exchange->body, size);
    if (size > 0)
        connection_schedule(exchange->connection);
}

bool http_body_complete(const struct http_exchange *exchange)
{
    return exchange->body_complete;
}

void http_allow_pauses(struct http_exchange *exchange)
{
    exchange->pauses_allowed = true;
    connection_schedule(exchange->connection);
}

static const char *reason_phrase(int status)
{
    static const struct {
        int status;
        const char *phrase;
    } phrases[] = {
        {200, "OK"},
        {201, "Created"},
        {202, "Accepted"},
        {204, "No Content"},
        {206, "Partial Content"},
        {304, "Not Modified"},
        {400, "Bad Request"},
        {401, "Unauthorized"},
        {403, "Forbidden"},
        {404, "Not Found"},
        {405, "Method Not Allowed"},
        {408, "Request Timeout"},
        {409, "Conflict"},
        {410, "Gone"},
        {413, "Content Too Large"},
        {415, "Unsupported Media Type"},
        {416, "Range Not Satisfiable"},
        {429, "Too Many Requests"},
        {431, "Request Header Fields Too Large"},
        {500, "Internal Server Error"},
        {501, "Not Implemented"},
        {502, "Bad Gateway"},
        {503, "Service Unavailable"},
        {504, "Gateway Timeout"},
        {507, "Insufficient Storage"},
    };
    for (size_t i = 0; i < COUNT_OF(phrases); i++)
        if (phrases[i].status == status)
            return phrases[i].phrase;
    return "";
}

static void append_status(struct buffer *output, int status)
{
    buffer_printf(output, "HTTP/1.1 %d %s\r\n", status, reason_phrase(status));
    time_t now = time(NULL);
    struct tm parts;
    char date[64];
    if (gmtime_r(&now, &parts) && strftime(date, sizeof(date), "Date: %a, %d %b %Y %T GMT\r\n", &parts) > 0)
        buffer_append_string(output, date);
}

void append_refusal(struct buffer *output, int status, const char *message, bool head_only)
{
    autojson json_t *object = json_pack("{si so}", "code", status, "message", json_lossy_string(message));
    autofree_buffer struct buffer body = {0};
    append_json(&body, object);
    output->failed |= body.failed;

    append_status(output, status);
    buffer_printf(output,
                  "Content-Type: application/json\r\nContent-Length: %zu\r\nConnection: close\r\n\r\n",
                  body.length);
    if (!head_only)
        buffer_append(output, body.data, body.length);
}

void http_reply_header(struct http_exchange *exchange, const char *name, const char *value)
{
    if (exchange->reply != REPLY_NOT_BEGUN)
        return;
    if (!*name || !http_is_header_value(name) || strpbrk(name, ": ") || !http_is_header_value(value))
        http_abort(exchange);
    else
        buffer_printf(&exchange->reply_headers, "%s: %s\r\n", name, value);
}

static void append_framing(struct http_exchange *exchange, int status, int64_t length)
{
    struct buffer *output = &exchange->connection->output;
    if (status == 204 || status == 304) {
        exchange->framing = FRAMING_NO_BODY;
    } else if (length >= 0) {
        exchange->framing = FRAMING_LENGTH;
        exchange->reply_remaining = (uint64_t)length;
        buffer_printf(output, "Content-Length: %lld\r\n", (long long)length);
    } else if (exchange->connection->parser.version_1_0) {
        exchange->framing = FRAMING_CLOSE;
        exchange->keep_alive = false;
    } else {
        exchange->framing = FRAMING_CHUNKS;
        buffer_append_string(output, "Transfer-Encoding: chunked\r\n");
    }
    if (string_equal(exchange->request.method, "HEAD"))
        exchange->framing = FRAMING_NO_BODY;
}

static void begin_reply(struct http_exchange *exchange, int status, const char *content_type, int64_t length)
{
    assert(status >= 200 && status <= 599);
    if (content_type)
        http_reply_header(exchange, "Content-Type", content_type);
    if (exchange->reply != REPLY_NOT_BEGUN || exchange->reply_headers.failed) {
        http_abort(exchange);
        return;
    }
    /* A client that was not told to continue may or may not send its body, so nothing can follow it. */
    if (exchange->continue_awaited)
        exchange->keep_alive = false;
    exchange->continue_awaited = false;

    struct http_connection *connection = exchange->connection;
    append_status(&connection->output, status);
    buffer_append(&connection->output, exchange->reply_headers.data, exchange->reply_headers.length);
    buffer_free(&exchange->reply_headers);
    append_framing(exchange, status, length);
    if (!exchange->keep_alive)
        buffer_append_string(&connection->output, "Connection: close\r\n");
    else if (connection->parser.version_1_0)
        buffer_append_string(&connection->output, "Connection: keep-alive\r\n");
    buffer_append_string(&connection->output, "\r\n");
    exchange->reply = REPLY_STREAMING;
    connection_schedule(connection);
}

void http_reply_begin(struct http_exchange *exchange, int status, const char *content_type, int64_t length)
{
    /* This reply goes on beside the body, which its handler still wants. */
    if (exchange->reply == REPLY_NOT_BEGUN && exchange->callbacks.on_body && status < 300)
        exchange_send_continue(exchange);
    begin_reply(exchange, status, content_type, length);
}

void http_reply_write(struct http_exchange *exchange, const void *data, size_t size)
{
    if (exchange->reply != REPLY_STREAMING || exchange->framing == FRAMING_NO_BODY || size == 0)
        return;
    if (exchange->framing == FRAMING_LENGTH) {
        if (size > exchange->reply_remaining) {
            http_abort(exchange);
            return;
        }
        exchange->reply_remaining -= size;
    }

    struct buffer *output = &exchange->connection->output;
    if (exchange->framing == FRAMING_CHUNKS)
        buffer_printf(output, "%zx\r\n", size);
    buffer_append(output, data, size);
    if (exchange->framing == FRAMING_CHUNKS)
        buffer_append_string(output, "\r\n");
    connection_schedule(exchange->connection);
}

void http_reply_end(struct http_exchange *exchange)
{
    if (exchange->reply != REPLY_STREAMING ||
        (exchange->framing == FRAMING_LENGTH && exchange->reply_remaining > 0)) {
        http_abort(exchange);
        return;
    }
    if (exchange->framing == FRAMING_CHUNKS)
        buffer_append_string(&exchange->connection->output, "0\r\n\r\n");
    exchange->reply = REPLY_FINISHED;
    if (exchange->keep_alive)
        connection_schedule(exchange->connection);
    else
        connection_wind_down(exchange->connection);
}

void http_reply(struct http_exchange *exchange, int status, const char *content_type, const void *body,
                size_t size)
{
    if (exchange->connection->parser.remaining > HTTP_DISCARD_MAX)
        exchange->keep_alive = false;
    begin_reply(exchange, status, content_type, (int64_t)size);
    http_reply_write(exchange, body, size);
    http_reply_end(exchange);
}

bool http_reply_begun(const struct http_exchange *exchange)
{
    return exchange->reply != REPLY_NOT_BEGUN;
}

bool http_reply_congested(const struct http_exchange *exchange)
{
    const struct buffer *output = &exchange->connection->output;
    return output->length >= CONGESTION_SIZE || output->failed;
}

void http_abort(struct http_exchange *exchange)
{
    if (exchange->reply == REPLY_FINISHED)
        return;
    /* Where the close is the reply's end, only a reset can show that it is incomplete. */
    exchange->ends_with_reset = exchange->framing == FRAMING_CLOSE;
    if (exchange->ends_with_reset)
        transport_reset_on_close(&exchange->connection->transport);
    exchange->reply = REPLY_FINISHED;
    exchange->pauses_allowed = false;
    connection_wind_down(exchange->connection);
}
