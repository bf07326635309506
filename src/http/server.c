/* Listeners, and the choice of which connections get room. */
#include <openssl/ssl.h>
#include <sys/socket.h>

#include "base/file.h"
#include "http/connection.h"

enum {
    ACCEPTS_PER_TURN = 16,
    ACCEPT_PAUSE_US = 50 * 1000,
    SURPLUS_MAX = 32,
};

struct listener {
    struct http_server *server;
    LIST_ENTRY(listener) link;
    int fd;
    bool local;
    struct event *ready;
    struct event *resume;
};

int http_server_new(struct event_base *loop, const struct http_limits *limits, http_request_handler *handler,
                    void *context, struct http_server **ret_server, struct error *err)
{
    if (!(event_base_get_features(loop) & EV_FEATURE_ET))
        return refuse(err, -ENOTSUP, "the HTTP server needs epoll, but libevent uses %s",
                      event_base_get_method(loop));
    struct http_server *server = calloc(1, sizeof(*server));
    if (!server)
        return fail(err, -ENOMEM, "create the HTTP server");
    server->loop = loop;
    server->limits = *limits;
    server->handler = handler;
    server->context = context;
    LIST_INIT(&server->listeners);
    TAILQ_INIT(&server->busy);
    TAILQ_INIT(&server->idle);
    TAILQ_INIT(&server->surplus);
    *ret_server = server;
    return 0;
}

static void close_all(struct connection_queue *queue)
{
    while (!TAILQ_EMPTY(queue))
        connection_close(TAILQ_FIRST(queue));
}

void http_server_free(struct http_server *server)
{
    if (!server)
        return;
    for (struct listener *listener = LIST_FIRST(&server->listeners), *next; listener; listener = next) {
        next = LIST_NEXT(listener, link);
        if (listener->ready)
            event_free(listener->ready);
        if (listener->resume)
            event_free(listener->resume);
        close_fd(&listener->fd);
        free(listener);
    }
    close_all(&server->busy);
    close_all(&server->idle);
    close_all(&server->surplus);
    SSL_CTX_free(server->tls);
    free(server);
}

void http_server_use_tls(struct http_server *server, SSL_CTX *context)
{
    SSL_CTX_free(server->tls);
    server->tls = context;
}

size_t http_server_connection_count(const struct http_server *server)
{
    return server->connection_count;
}

static bool evict_oldest(struct connection_queue *queue)
{
    if (TAILQ_EMPTY(queue))
        return false;
    connection_evict(TAILQ_FIRST(queue));
    return true;
}

static void admit(struct listener *listener, int fd)
{
    struct http_server *server = listener->server;
    const struct http_limits *limits = &server->limits;
    while (server->connection_count >= limits->connections && evict_oldest(&server->idle))
        continue;
    bool surplus =
        server->connection_count >= limits->connections + (listener->local ? limits->local_reserve : 0);
    if (surplus && server->surplus_count >= SURPLUS_MAX)
        evict_oldest(&server->surplus);
    connection_accept(server, fd, listener->local, surplus);
}

/* The listener stays readable while accept() fails, so it has to leave the loop for a while. */
static void pause_accepting(struct listener *listener)
{
    if (event_add(listener->resume, &(struct timeval){.tv_usec = ACCEPT_PAUSE_US}) == 0)
        (void)event_del(listener->ready);
}

static void on_resume(evutil_socket_t fd, short what, void *argument)
{
    struct listener *listener = argument;
    if (event_add(listener->ready, NULL) < 0)
        pause_accepting(listener);
}

static void on_ready(evutil_socket_t listening_fd, short what, void *argument)
{
    struct listener *listener = argument;
    struct http_server *server = listener->server;
    for (int i = 0; i < ACCEPTS_PER_TURN; i++) {
        int fd = accept4(listening_fd, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
        if (fd >= 0) {
            admit(listener, fd);
            continue;
        }
        /* EMFILE comes even when nobody waits. Only on the first attempt is somebody known to. */
        if (i > 0 || errno == EAGAIN || errno == EINTR || errno == ECONNABORTED)
            return;
        if (errno != EMFILE || !(evict_oldest(&server->surplus) || evict_oldest(&server->idle)))
            pause_accepting(listener);
        return;
    }
}

int http_server_listen(struct http_server *server, int listener_fd, struct error *err)
{
    autoclose int fd = listener_fd;
    int family;
    socklen_t size = sizeof(family);
    int r =
        getsockopt(fd, SOL_SOCKET, SO_DOMAIN, &family, &size) < 0 ? negative_errno() : set_nonblocking(fd);
    if (r < 0)
        return fail(err, r, "take over a listening socket");

    struct listener *listener = calloc(1, sizeof(*listener));
    if (!listener)
        return fail(err, -ENOMEM, "take over a listening socket");
    listener->server = server;
    listener->fd = move_fd(&fd);
    listener->local = family == AF_UNIX;
    listener->ready = event_new(server->loop, listener->fd, EV_READ | EV_PERSIST, on_ready, listener);
    listener->resume = evtimer_new(server->loop, on_resume, listener);
    LIST_INSERT_HEAD(&server->listeners, listener, link);
    if (!listener->ready || !listener->resume || event_add(listener->ready, NULL) < 0)
        return fail(err, -ENOMEM, "watch a listening socket");
    return 0;
}
