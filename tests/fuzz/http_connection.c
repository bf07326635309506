/* The first byte sets how many bytes arrive at a time. A request's path chooses how it is answered. */
#include <string.h>
#include <sys/param.h>
#include <sys/socket.h>

#include "http/connection.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int open_exchanges;

static void on_body(void *exchange)
{
    if (!http_reply_begun(exchange))
        http_reply_begin(exchange, 200, "text/plain", http_request_of(exchange)->content_length);
    const struct buffer *body = http_body(exchange);
    http_reply_write(exchange, body->data, body->length);
    http_body_consume(exchange, body->length);
    if (http_body_complete(exchange))
        http_reply_end(exchange);
}

static void on_close(void *exchange)
{
    open_exchanges--;
}

static void handle(struct http_exchange *exchange, void *context)
{
    const char *path = http_request_of(exchange)->path, *name, *value;
    if (open_exchanges++ > 0 || path[0] != '/')
        abort();
    for (size_t i = 0; http_header_at(exchange, i, &name, &value); i++)
        if (!*name || strpbrk(name, " :\r\n") || strpbrk(value, "\r\n") || !http_header(exchange, name))
            abort();

    struct http_callbacks callbacks = {.on_body = path[1] == 'e' ? on_body : NULL, .on_close = on_close};
    http_set_callbacks(exchange, &callbacks, exchange);
    if (path[1] == 'a')
        http_abort(exchange);
    else if (path[1] != 'e' && path[1] != 'h')
        http_reply(exchange, 200, http_header(exchange, "accept"), path, strlen(path));
}

static void settle(struct event_base *loop, int peer)
{
    char reply[4096];
    do
        event_base_loop(loop, EVLOOP_NONBLOCK);
    while (recv(peer, reply, sizeof(reply), 0) > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct http_limits limits = {.head_size = 512,
                                              .header_count = 8,
                                              .connections = 1,
                                              .head_timeout_ms = 60000,
                                              .body_timeout_ms = 60000,
                                              .write_timeout_ms = 60000,
                                              .idle_timeout_ms = 60000};
    struct event_base *loop = event_base_new();
    struct http_server *server;
    struct error err;
    int ends[2];
    if (http_server_new(loop, &limits, handle, NULL, &server, &err) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends) < 0)
        abort();
    connection_accept(server, ends[0], true, false);

    for (size_t sent = 1; sent < size; sent += data[0] + 1U) {
        if (send(ends[1], data + sent, MIN(size - sent, data[0] + 1U), MSG_NOSIGNAL) < 0)
            break;
        settle(loop, ends[1]);
    }
    close_fd(&ends[1]);
    event_base_loop(loop, 0);
    if (open_exchanges != 0 || http_server_connection_count(server) != 0)
        abort();
    http_server_free(server);
    event_base_free(loop);
    return 0;
}
