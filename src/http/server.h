/* HTTP/1.1 connections on a libevent loop, with streamed bodies and back-pressure both ways.
 *
 * Lifetime: an exchange is valid from the call of its `http_request_handler` until its `on_close` returns.
 * Callbacks run only from the loop, never from within an http_* call, so a caller need not expect its state
 * to change under it. Once the reply is complete or aborted, further reply calls do nothing and only
 * `on_close` is still to come. It comes when the reply has gone out or the connection has closed.
 *
 * A peer that closes its sending side is taken to have left: a reply that is still pending is aborted. */
#pragma once

#include <event2/event.h>
#include <openssl/types.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

struct http_server;
struct http_connection;
struct http_exchange;

struct http_limits {
    size_t head_size;     /* request line and headers; beyond it, 431 */
    size_t header_count;  /* beyond it, 431 */
    size_t connections;   /* at the limit the longest-idle connection makes way; if none is idle, 503 */
    size_t local_reserve; /* further connections that only Unix sockets get, if none is idle */
    int head_timeout_ms;  /* for the whole head, from its first byte or from the accept; then 408 */
    int body_timeout_ms;  /* without a byte of a body that we are ready to take; then 408 */
    int write_timeout_ms; /* without the peer taking a byte of a pending reply; then the link is cut */
    int idle_timeout_ms;  /* between requests */
};

struct http_request {
    const char *method;
    const char *path;       /* as sent: still percent-encoded */
    const char *query;      /* as sent, without the '?'; "" if absent */
    int64_t content_length; /* -1 if the body is chunked */
    bool local;             /* it came over a Unix socket, from `peer_uid` */
    uid_t peer_uid;
};

/* Any of these may be NULL. */
struct http_callbacks {
    void (*on_body)(void *owner);  /* there are new body bytes, or the body has ended (an empty one too) */
    void (*on_drain)(void *owner); /* reply bytes went out, and http_reply_congested() is now false */
    void (*on_close)(void *owner); /* exactly once, however the exchange ended */
};

/* Called when a request's head is complete. */
typedef void http_request_handler(struct http_exchange *exchange, void *context);

must_check int http_server_new(struct event_base *loop, const struct http_limits *limits,
                               http_request_handler *handler, void *context, struct http_server **ret_server,
                               struct error *err);

/* Closes every connection, with their callbacks. */
void http_server_free(struct http_server *server);

/* Takes over a listening socket, TCP or Unix. */
must_check int http_server_listen(struct http_server *server, int listener, struct error *err);

/* Takes over the context. TCP connections that are accepted from now on speak TLS with it. */
void http_server_use_tls(struct http_server *server, SSL_CTX *context);

size_t http_server_connection_count(const struct http_server *server);

/* May be called again to hand the exchange on; body bytes that wait are then announced again. */
void http_set_callbacks(struct http_exchange *exchange, const struct http_callbacks *callbacks, void *owner);

const struct http_request *http_request_of(const struct http_exchange *exchange);

/* The first value of a header, trimmed, or NULL. Names match in any case. */
const char *http_header(const struct http_exchange *exchange, const char *name);

/* Walks the headers, whose names are in lower case. False past the last. */
bool http_header_at(const struct http_exchange *exchange, size_t index, const char **ret_name,
                    const char **ret_value);

/* The body bytes that have arrived and are not consumed. Reading stops while 256 KiB of them wait. */
const struct buffer *http_body(const struct http_exchange *exchange);
void http_body_consume(struct http_exchange *exchange, size_t size);
bool http_body_complete(const struct http_exchange *exchange);

/* Lifts the body and write timeouts, for a stream on which the peer may rightly pause, such as a terminal. */
void http_allow_pauses(struct http_exchange *exchange);

/* Adds a header to the reply that follows. A value with a control character aborts the exchange. */
void http_reply_header(struct http_exchange *exchange, const char *name, const char *value);

/* A whole reply. `content_type` may be NULL if there is no body. */
void http_reply(struct http_exchange *exchange, int status, const char *content_type, const void *body,
                size_t size);

/* A streamed reply, chunked if `length` is negative. */
void http_reply_begin(struct http_exchange *exchange, int status, const char *content_type, int64_t length);
void http_reply_write(struct http_exchange *exchange, const void *data, size_t size);
void http_reply_end(struct http_exchange *exchange);
bool http_reply_begun(const struct http_exchange *exchange);

/* True while enough reply bytes wait that the writer should stop until `on_drain`. */
bool http_reply_congested(const struct http_exchange *exchange);

/* Sends what was written, then closes without ending the reply, so that the peer sees a broken stream. */
void http_abort(struct http_exchange *exchange);

/* Calls `on_close` once, when the exchange's connection closes, unless http_connection_unwatch() came first.
 * Returns NULL if the connection has a watcher already. A watched connection never counts as idle. */
struct http_connection *http_connection_watch(struct http_exchange *exchange, void (*on_close)(void *owner),
                                              void *owner);
void http_connection_unwatch(struct http_connection *connection);
