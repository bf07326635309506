/* A server on loopback and its peers, all in one thread: a test turns the loop until what it expects is so.
 */
#pragma once

#include <netinet/in.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "http/server.h"

#include "support.h"

enum {
    PEERS_MAX = 4,
    SHORT_MS = 100,
    PATIENCE_MS = 20000,
};

struct peer {
    int fd;
    struct buffer unsent;
    struct buffer received;
    bool deaf;
    bool ended;
    int error;
};

static struct {
    struct event_base *loop;
    struct http_server *server;
    struct sockaddr_in address;
    struct peer peers[PEERS_MAX];
    size_t peer_count;

    struct http_exchange *held; /* the last request for /hold, until it closes */
    int requests, closes, bodies, drains, watched_closes;
} rig;

static const struct http_limits ROOMY = {
    .head_size = 1024,
    .header_count = 10,
    .connections = PEERS_MAX,
    .head_timeout_ms = 60000,
    .body_timeout_ms = 60000,
    .write_timeout_ms = 60000,
    .idle_timeout_ms = 60000,
};

static inline void count_close(void *exchange)
{
    rig.closes++;
    if (rig.held == exchange)
        rig.held = NULL;
}

static inline void count_watched_close(void *owner)
{
    rig.watched_closes++;
}

static inline void echo_body(void *exchange)
{
    if (!http_reply_begun(exchange))
        http_reply_begin(exchange, 200, "text/plain", -1);
    const struct buffer *body = http_body(exchange);
    http_reply_write(exchange, body->data, body->length);
    http_body_consume(exchange, body->length);
    if (http_body_complete(exchange))
        http_reply_end(exchange);
}

static inline void handle(struct http_exchange *exchange, void *context)
{
    const char *path = http_request_of(exchange)->path;
    bool echo = string_equal(path, "/echo");
    rig.requests++;
    http_set_callbacks(exchange,
                       &(struct http_callbacks){.on_body = echo ? echo_body : NULL, .on_close = count_close},
                       exchange);
    if (string_equal(path, "/watch"))
        assert_non_null(http_connection_watch(exchange, count_watched_close, NULL));
    if (string_equal(path, "/hold"))
        rig.held = exchange;
    else if (!echo)
        http_reply(exchange, 200, "text/plain", path, strlen(path));
}

static inline void rig_start(const struct http_limits *limits)
{
    struct error err;
    rig.loop = event_base_new();
    assert_int_equal(http_server_new(rig.loop, limits, handle, NULL, &rig.server, &err), 0);
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    rig.address = (struct sockaddr_in){.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof(rig.address);
    assert_int_equal(bind(listener, (struct sockaddr *)&rig.address, size), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&rig.address, &size), 0);
    assert_int_equal(listen(listener, 16), 0);
    assert_int_equal(http_server_listen(rig.server, listener, &err), 0);
}

/* Fails unless every exchange was closed exactly once. */
static inline int rig_stop(void **state)
{
    http_server_free(rig.server);
    event_base_free(rig.loop);
    for (size_t i = 0; i < rig.peer_count; i++) {
        close_fd(&rig.peers[i].fd);
        buffer_free(&rig.peers[i].unsent);
        buffer_free(&rig.peers[i].received);
    }
    int unclosed = rig.requests - rig.closes;
    memset(&rig, 0, sizeof(rig));
    return unclosed;
}

#define rig_test(function) cmocka_unit_test_teardown(function, rig_stop)

static inline struct peer *connect_peer_to(const void *address, socklen_t size, const char *first_bytes)
{
    assert_true(rig.peer_count < PEERS_MAX);
    struct peer *peer = &rig.peers[rig.peer_count++];
    peer->fd = socket(((const struct sockaddr *)address)->sa_family, SOCK_STREAM, 0);
    assert_int_equal(connect(peer->fd, address, size), 0);
    buffer_append_string(&peer->unsent, first_bytes);
    return peer;
}

static inline struct peer *connect_peer(const char *first_bytes)
{
    return connect_peer_to(&rig.address, sizeof(rig.address), first_bytes);
}

static inline void append_filler(struct buffer *buffer, size_t size)
{
    uint8_t *room = buffer_reserve(buffer, size);
    assert_non_null(room);
    memset(room, 'x', size);
    buffer_commit(buffer, size);
}

static inline void receive_some(struct peer *peer, size_t size)
{
    ssize_t count = recv(peer->fd, buffer_reserve(&peer->received, size), size, MSG_DONTWAIT);
    if (count < 0 && errno != EAGAIN)
        peer->error = errno;
    peer->ended = count == 0 || peer->error;
    buffer_commit(&peer->received, count > 0 ? (size_t)count : 0);
}

static inline void turn(void)
{
    for (struct peer *peer = rig.peers; peer < rig.peers + rig.peer_count; peer++) {
        if (peer->fd >= 0 && peer->unsent.length > 0) {
            ssize_t count =
                send(peer->fd, peer->unsent.data, peer->unsent.length, MSG_DONTWAIT | MSG_NOSIGNAL);
            if (count < 0 && errno != EAGAIN)
                peer->error = errno;
            buffer_consume(&peer->unsent, count > 0 ? (size_t)count : 0);
        }
        if (peer->fd >= 0 && !peer->deaf && !peer->ended)
            receive_some(peer, 1 << 20);
    }
    assert_true(event_base_loop(rig.loop, EVLOOP_NONBLOCK) >= 0);
    usleep(200);
}

#define run_until(condition)                                                    \
    for (int64_t give_up = clock_boot_ms() + PATIENCE_MS; !(condition); turn()) \
        if (clock_boot_ms() > give_up)                                          \
    fail_msg("never came true: %s", #condition)

static inline void run_for(int ms)
{
    int64_t end = clock_boot_ms() + ms;
    while (clock_boot_ms() < end)
        turn();
}

static inline const char *text_of(const struct peer *peer)
{
    return buffer_string(&peer->received);
}

static inline bool has(const struct peer *peer, const char *text)
{
    return strstr(text_of(peer), text) != NULL;
}

#define GET(path) "GET " path " HTTP/1.1\r\nHost: a.test\r\n\r\n"
#define POST(path, headers) "POST " path " HTTP/1.1\r\nHost: a.test\r\n" headers "\r\n\r\n"
