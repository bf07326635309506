/* A connection's socket, with or without TLS.
 *
 * Events are edge-triggered, so that pausing and resuming reads costs no system call, and a reset is still
 * reported while they are paused. */
#pragma once

#include <event2/event.h>
#include <openssl/types.h>
#include <stdbool.h>

#include "base/buffer.h"

struct transport {
    int fd;
    bool local;
    uid_t peer_uid;
    bool readable; /* until a read finds nothing */
    bool writable; /* until a write finds no room */
    bool hung_up;  /* the peer sends no more, though bytes may still wait to be read */

    SSL *tls; /* or NULL */

    /* Private. */
    bool hangup_unchecked;
    struct event *read_event;
    struct event *write_event;
    void (*on_ready)(void *owner);
    void *owner;
};

/* Takes over `fd`, even if it fails. transport_close() is due either way. */
must_check int transport_open(struct transport *transport, struct event_base *loop, int fd, bool local,
                              void (*on_ready)(void *owner), void *owner);
void transport_close(struct transport *transport);

/* Takes over the session, which may be NULL for a failure, and is set to accept or to connect. Reads and
 * writes then drive the handshake, and give -EPROTO for a fault of TLS. SIGPIPE must be ignored. */
must_check int transport_start_tls(struct transport *transport, SSL *session);

/* 0 once the handshake is complete, or -EAGAIN. */
must_check int transport_handshake(struct transport *transport);

/* For a caller that wrote to `fd` itself, or is connecting it, and found no room. */
must_check int transport_await_room(struct transport *transport);

/* Returns the count, 0 at the end, -EAGAIN, or another negative errno. */
must_check ssize_t transport_read(struct transport *transport, void *data, size_t size);

/* Sends and consumes as much as there is room for. Returns the count, or a negative errno. */
must_check ssize_t transport_write(struct transport *transport, struct buffer *output);

/* Updates `hung_up` without reading. */
void transport_check_hangup(struct transport *transport);

void transport_end_output(struct transport *transport);

/* Makes the close an error for the peer, rather than an orderly end. */
void transport_reset_on_close(struct transport *transport);
