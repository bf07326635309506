/* What the server's own files share. Its users include http/server.h. */
#pragma once

#include <sys/queue.h>

#include "http/parser.h"
#include "http/server.h"
#include "http/transport.h"

enum {
    HTTP_READ_SIZE = 128 * 1024,
    HTTP_BODY_WAITING_MAX = 256 * 1024,
    HTTP_DISCARD_MAX = 1024 * 1024, /* of a body that outlasts its reply, for the sake of keep-alive */
};

TAILQ_HEAD(connection_queue, http_connection);

struct http_server {
    struct event_base *loop;
    struct http_limits limits;
    http_request_handler *handler;
    void *context;
    LIST_HEAD(, listener) listeners;
    SSL_CTX *tls; /* for TCP, or NULL */

    /* Each connection is in one of these, longest-standing first. */
    struct connection_queue busy;
    struct connection_queue idle;
    struct connection_queue surplus; /* over the limit, and only there to be told so */
    size_t connection_count;         /* without the surplus */
    size_t surplus_count;

    uint8_t read_space[HTTP_READ_SIZE];
};

enum reply_stage {
    REPLY_NOT_BEGUN,
    REPLY_STREAMING,
    REPLY_FINISHED, /* complete or aborted */
};

enum reply_framing {
    FRAMING_NO_BODY,
    FRAMING_LENGTH,
    FRAMING_CHUNKS,
    FRAMING_CLOSE,
};

struct http_exchange {
    struct http_connection *connection;
    struct http_request request;
    struct http_callbacks callbacks;
    void *owner;
    bool pauses_allowed;

    struct buffer body;
    bool body_complete;
    bool body_unannounced;
    bool continue_awaited;

    struct buffer reply_headers;
    enum reply_stage reply;
    enum reply_framing framing;
    uint64_t reply_remaining;
    bool keep_alive;
    bool ends_with_reset;
};

/* What the connection expects of its peer. Each has its own timeout. */
enum awaited_input {
    AWAIT_NOTHING,
    AWAIT_NEXT_REQUEST,
    AWAIT_HEAD,
    AWAIT_BODY,
    AWAIT_END_OF_DISCARD,
    AWAIT_CLOSE,
};

enum connection_stage {
    CONNECTION_OPEN,
    CONNECTION_FLUSHING,  /* input is dropped while the last output goes */
    CONNECTION_LINGERING, /* input is dropped until the peer closes, so that no reset overtakes the reply */
    CONNECTION_BROKEN,
};

struct http_connection {
    struct http_server *server;
    struct connection_queue *queue;
    TAILQ_ENTRY(http_connection) link;
    struct transport transport;
    enum connection_stage stage;

    struct http_parser parser;
    struct http_exchange *exchange;
    struct buffer input; /* pipelined bytes, which wait for the exchange to end */
    struct buffer output;
    size_t discarded;
    bool served;
    bool input_ended;

    struct event *wake; /* for deadlines, and for work that an http_* call left */
    bool advancing;
    bool work_left;
    enum awaited_input awaited;
    int64_t input_deadline;
    int64_t output_deadline;
    int64_t linger_end;

    void (*on_close)(void *owner);
    void *watcher;
};

/* Takes over `fd`. */
void connection_accept(struct http_server *server, int fd, bool local, bool surplus);
void connection_close(struct http_connection *connection);
void connection_evict(struct http_connection *connection);

/* Has the connection look at its state again, later in this turn of the loop. */
void connection_schedule(struct http_connection *connection);

/* Takes no more requests, and closes once the output has gone. */
void connection_wind_down(struct http_connection *connection);

/* For the request whose head the connection's parser holds. NULL without memory. */
struct http_exchange *exchange_new(struct http_connection *connection);
void exchange_free(struct http_exchange *exchange);
void exchange_send_continue(struct http_exchange *exchange);

/* A whole reply in the library's own name, which announces the connection's close. */
void append_refusal(struct buffer *output, int status, const char *message, bool head_only);
