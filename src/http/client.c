#include "http/client.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/text.h"

enum {
    HEAD_SIZE_MAX = 64 * 1024,
    HEADER_COUNT_MAX = 100,
    INTERIM_REPLIES_MAX = 8,
    READ_SIZE = 128 * 1024,
};

/* Returns the events that came. */
static int wait_for(int fd, short events, int timeout_ms)
{
    struct pollfd state = {.fd = fd, .events = events};
    int count = TEMP_FAILURE_RETRY(poll(&state, 1, timeout_ms));
    return count < 0 ? negative_errno() : count == 0 ? -ETIMEDOUT : state.revents;
}

static int connect_to(const struct addrinfo *address, int timeout_ms)
{
    autoclose int fd = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    int on = 1;
    if (fd < 0 || setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof(on)) < 0 ||
        setsockopt(fd, SOL_SOCKET, SO_KEEPALIVE, &on, sizeof(on)) < 0 ||
        (connect(fd, address->ai_addr, address->ai_addrlen) < 0 && errno != EINPROGRESS))
        return negative_errno();
    int r = wait_for(fd, POLLOUT, timeout_ms);
    if (r < 0)
        return r;
    int code;
    socklen_t size = sizeof(code);
    if (getsockopt(fd, SOL_SOCKET, SO_ERROR, &code, &size) < 0)
        return negative_errno();
    return code > 0 ? -code : move_fd(&fd);
}

int http_connect(const char *host, const char *port, int timeout_ms, struct error *err)
{
    struct addrinfo *addresses;
    int code = getaddrinfo(host, port, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &addresses);
    if (code != 0)
        return refuse(err, -EHOSTUNREACH, "look up %s: %s", host, gai_strerror(code));
    int fd = -EHOSTUNREACH;
    for (const struct addrinfo *address = addresses; address && fd < 0; address = address->ai_next)
        fd = connect_to(address, timeout_ms);
    freeaddrinfo(addresses);
    return fd < 0 ? fail(err, fd, "connect to %s port %s", host, port) : fd;
}

void http_client_init(struct http_client *client, int fd, int timeout_ms)
{
    *client = (struct http_client){.fd = fd, .timeout_ms = timeout_ms};
    http_parser_init(&client->reply, HTTP_RESPONSE, HEAD_SIZE_MAX, HEADER_COUNT_MAX);
}

void http_client_close(struct http_client *client)
{
    if (client->layer)
        move_pointer(client->layer)->release(client->session);
    close_fd(&client->fd);
    buffer_free(&client->body);
    http_parser_reset(&client->reply);
}

bool http_client_reusable(const struct http_client *client)
{
    if (client->fd < 0 || client->sending)
        return false;
    return !client->in_use || (client->reply.stage == HTTP_AT_END && client->reply.keep_alive);
}

static ssize_t send_some(const struct http_client *client, const void *data, size_t size)
{
    if (client->layer)
        return client->layer->send(client->session, data, size);
    ssize_t count = send(client->fd, data, size, MSG_NOSIGNAL | MSG_DONTWAIT);
    return count < 0 ? negative_errno() : count;
}

static ssize_t receive_some(const struct http_client *client, void *data, size_t size, bool peek)
{
    if (client->layer)
        return client->layer->receive(client->session, data, size, peek);
    ssize_t count = recv(client->fd, data, size, MSG_DONTWAIT | (peek ? MSG_PEEK : 0));
    return count < 0 ? negative_errno() : count;
}

/* A readable socket does not tell, since TLS sends messages of its own. */
static bool peer_has_answered(const struct http_client *client)
{
    return receive_some(client, &(uint8_t){0}, 1, true) != -EAGAIN;
}

static int send_all(struct http_client *client, const struct buffer *bytes, struct error *err)
{
    if (bytes->failed)
        return fail(err, -ENOMEM, "compose a request");
    for (size_t sent = 0; sent < bytes->length;) {
        ssize_t count = send_some(client, bytes->data + sent, bytes->length - sent);
        int r = count < 0 ? (int)count : 0;
        if (r == -EAGAIN) {
            r = wait_for(client->fd, POLLIN | POLLOUT, client->timeout_ms);
            if (r > 0 && (r & POLLIN) && peer_has_answered(client))
                r = -EPIPE;
        }
        if (r < 0)
            return fail(err, r == -ECONNRESET ? -EPIPE : r, "send to the server");
        sent += count > 0 ? (size_t)count : 0;
    }
    return 0;
}

int http_client_send(struct http_client *client, const struct http_client_request *request, struct error *err)
{
    if (!http_is_header_value(request->target) || strchr(request->target, ' ') ||
        !http_is_header_value(request->host))
        return refuse(err, -EINVAL, "the request's address contains a space or a control character");

    autofree_buffer struct buffer bytes = {0};
    buffer_printf(&bytes, "%s %s HTTP/1.1\r\nHost: %s\r\n", request->method, request->target, request->host);
    for (const char *const *header = request->headers; header && *header; header += 2) {
        if (!http_is_header_value(header[1]))
            return refuse(err, -EINVAL, "the value for %s contains a control character", header[0]);
        buffer_printf(&bytes, "%s: %s\r\n", header[0], header[1]);
    }
    if (request->chunked)
        buffer_append_string(&bytes, "Transfer-Encoding: chunked\r\n");
    else if (request->size > 0 || !string_equal(request->method, "GET"))
        buffer_printf(&bytes, "Content-Length: %zu\r\n", request->size);
    buffer_append_string(&bytes, "\r\n");
    if (!request->chunked)
        buffer_append(&bytes, request->body, request->size);

    http_parser_reset(&client->reply);
    buffer_truncate(&client->body, 0);
    client->in_use = true;
    int r = send_all(client, &bytes, err);
    client->sending = r < 0 || request->chunked;
    return r;
}

int http_client_write(struct http_client *client, const void *data, size_t size, struct error *err)
{
    if (peer_has_answered(client))
        return fail(err, -EPIPE, "send to the server");
    autofree_buffer struct buffer chunk = {0};
    buffer_printf(&chunk, "%zx\r\n", size);
    buffer_append(&chunk, data, size);
    buffer_append_string(&chunk, "\r\n");
    int r = send_all(client, &chunk, err);
    client->sending = r < 0 || size > 0;
    return r;
}

static int parse(struct http_client *client, const uint8_t *data, size_t size, struct error *err)
{
    struct http_parser *reply = &client->reply;
    while (size > 0 && reply->stage != HTTP_AT_END) {
        ssize_t count = http_parser_feed(reply, data, size, &client->body, err);
        if (count < 0)
            return fail_within(err, (int)count, "read the server's reply");
        data += count;
        size -= (size_t)count;
        if (reply->stage == HTTP_AT_END && reply->status < 200) {
            if (++client->interim_replies > INTERIM_REPLIES_MAX)
                return refuse(err, -EBADMSG, "the server sent more than %d interim replies",
                              INTERIM_REPLIES_MAX);
            http_parser_reset(reply);
        }
    }
    /* Bytes that nobody asked for would pass as the next reply. */
    if (size > 0)
        reply->keep_alive = false;
    return 0;
}

static int end_input(struct http_client *client, bool orderly, struct error *err)
{
    struct http_parser *reply = &client->reply;
    reply->keep_alive = false;
    if (orderly && reply->stage == HTTP_IN_UNSIZED_BODY) {
        reply->stage = HTTP_AT_END;
        return 1;
    }
    if (!reply->begun)
        return refuse(err, -ECONNRESET, "the server closed the connection without replying");
    return refuse(err, -ECONNABORTED, "the server's reply broke off");
}

int http_client_read(struct http_client *client, struct error *err)
{
    if (client->reply.stage == HTTP_AT_END)
        return 0;
    int r = client->before_wait ? client->before_wait(client->fd, err) : 0;
    if (r < 0)
        return r;
    /* A layer may hold bytes that the socket no longer shows. */
    if (!client->layer || !peer_has_answered(client))
        r = wait_for(client->fd, POLLIN, client->timeout_ms);
    if (r < 0)
        return fail(err, r, "wait for the server");

    /* Not on the stack, where it would be zeroed for every read. */
    autofree uint8_t *space = malloc(READ_SIZE);
    if (!space)
        return fail(err, -ENOMEM, "read from the server");
    ssize_t count = receive_some(client, space, READ_SIZE, false);
    if (count == 0 || count == -ECONNRESET)
        return end_input(client, count == 0, err);
    if (count < 0)
        return count == -EAGAIN ? 1 : fail(err, (int)count, "read from the server");
    r = parse(client, space, (size_t)count, err);
    return r < 0 ? r : 1;
}

int http_client_read_head(struct http_client *client, struct error *err)
{
    client->interim_replies = 0;
    while (!http_parser_has_head(&client->reply)) {
        int r = http_client_read(client, err);
        if (r < 0)
            return r;
    }
    if (client->reply.status < 200)
        return refuse(err, -EBADMSG, "the server's reply has the status %d", client->reply.status);
    return client->reply.status;
}

const char *http_client_header(const struct http_client *client, const char *name)
{
    return http_parser_header(&client->reply, name);
}

int http_client_read_all(struct http_client *client, size_t limit, struct error *err)
{
    for (;;) {
        if (client->body.length > limit)
            return refuse(err, -EFBIG, "the server's reply is longer than %zu bytes", limit);
        int r = http_client_read(client, err);
        if (r <= 0)
            return r;
    }
}
