/* A blocking HTTP/1.1 client on one connection, with one request at a time. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"
#include "http/parser.h"

/* Stands between a client and its socket. No call waits: each gives a count or a negative errno. */
struct http_client_layer {
    ssize_t (*send)(void *session, const void *data, size_t size);
    ssize_t (*receive)(void *session, void *data, size_t size, bool peek);
    void (*release)(void *session);
};

struct http_client {
    int fd;
    int timeout_ms;     /* for each wait on the peer; -1 for none */
    struct buffer body; /* the reply's bytes that have come; the caller consumes them */

    /* If not NULL, called before each wait for more of a reply. Its failure is the read's. */
    int (*before_wait)(int fd, struct error *err);

    /* Private. */
    const struct http_client_layer *layer; /* or NULL */
    void *session;
    struct http_parser reply;
    int interim_replies;
    bool sending;
    bool in_use;
};

struct http_client_request {
    const char *method; /* any but HEAD */
    const char *target;
    const char *host;
    const char *const *headers; /* names and values in turn, then NULL; may be NULL */
    const void *body;
    size_t size;
    bool chunked; /* the body follows through http_client_write() */
};

/* Returns a connected socket. */
must_check int http_connect(const char *host, const char *port, int timeout_ms, struct error *err);

/* Takes over a connected socket. */
void http_client_init(struct http_client *client, int fd, int timeout_ms);
void http_client_close(struct http_client *client);

/* Whether the connection is open, and the last reply leaves it fit for another request. */
bool http_client_reusable(const struct http_client *client);

/* These two give -EPIPE if the peer closed or answered before it had everything. A reply may then wait. */
must_check int http_client_send(struct http_client *client, const struct http_client_request *request,
                                struct error *err);
/* A size of 0 ends the body. */
must_check int http_client_write(struct http_client *client, const void *data, size_t size,
                                 struct error *err);

/* Returns the final reply's status. -ECONNRESET if the peer closed before sending a byte of it. */
must_check int http_client_read_head(struct http_client *client, struct error *err);
const char *http_client_header(const struct http_client *client, const char *name);

/* Waits for more of the reply, which may add to `body`. Returns 1, or 0 if it was complete already. */
must_check int http_client_read(struct http_client *client, struct error *err);

/* Reads to the end. -EFBIG if `body` grows beyond `limit`. */
must_check int http_client_read_all(struct http_client *client, size_t limit, struct error *err);
