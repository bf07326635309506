#include "http/transport.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <sys/socket.h>

#include "base/error.h"

static int tune_tcp(int fd)
{
    static const struct {
        int level, name, value;
    } options[] = {
        {IPPROTO_TCP, TCP_NODELAY, 1},
        /* Else the kernel queues megabytes, and a slow reader looks like a stalled one. */
        {IPPROTO_TCP, TCP_NOTSENT_LOWAT, 128 * 1024},
        /* Some streams have no timeout, so a peer that vanished must be found out. */
        {IPPROTO_TCP, TCP_KEEPIDLE, 60},
        {IPPROTO_TCP, TCP_KEEPINTVL, 10},
        {SOL_SOCKET, SO_KEEPALIVE, 1},
    };
    for (size_t i = 0; i < COUNT_OF(options); i++)
        if (setsockopt(fd, options[i].level, options[i].name, &options[i].value, sizeof(int)) < 0)
            return negative_errno();
    return 0;
}

static int identify_peer(struct transport *transport)
{
    struct ucred peer;
    socklen_t size = sizeof(peer);
    if (getsockopt(transport->fd, SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return negative_errno();
    transport->peer_uid = peer.uid;
    return 0;
}

static void on_event(evutil_socket_t fd, short what, void *argument)
{
    struct transport *transport = argument;
    /* TLS may have to write in order to read, and the reverse. */
    if ((what & EV_WRITE) || transport->tls)
        transport->writable = true;
    if (!(what & EV_WRITE) || transport->tls)
        transport->readable = transport->hangup_unchecked = true;
    transport->on_ready(transport->owner);
}

int transport_open(struct transport *transport, struct event_base *loop, int fd, bool local,
                   void (*on_ready)(void *owner), void *owner)
{
    *transport = (struct transport){
        .fd = fd,
        .local = local,
        .peer_uid = (uid_t)-1,
        .readable = true,
        .writable = true,
        .read_event = event_new(loop, fd, EV_READ | EV_ET | EV_PERSIST, on_event, transport),
        .write_event = event_new(loop, fd, EV_WRITE | EV_ET | EV_PERSIST, on_event, transport),
        .on_ready = on_ready,
        .owner = owner,
    };
    if (!transport->read_event || !transport->write_event || event_add(transport->read_event, NULL) < 0)
        return -ENOMEM;
    return local ? identify_peer(transport) : tune_tcp(fd);
}

void transport_close(struct transport *transport)
{
    if (transport->read_event)
        event_free(move_pointer(transport->read_event));
    if (transport->write_event)
        event_free(move_pointer(transport->write_event));
    SSL_free(move_pointer(transport->tls));
    close_fd(&transport->fd);
}

int transport_await_room(struct transport *transport)
{
    transport->writable = false;
    /* The event stays for the connection's life: one that has blocked once will block again. */
    return event_add(transport->write_event, NULL) < 0 ? -ENOMEM : 0;
}

int transport_start_tls(struct transport *transport, SSL *session)
{
    transport->tls = session;
    if (!session || SSL_set_fd(session, transport->fd) != 1)
        return -ENOMEM;
    (void)SSL_set_mode(session, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                    SSL_MODE_RELEASE_BUFFERS);
    /* Most peers just close, and HTTP's own framing shows what is cut short. */
    (void)SSL_set_options(session, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    SSL_set_read_ahead(session, 1);
    transport->readable = transport->writable = true;
    return 0;
}

/* For a call that did not succeed: 0 at the peer's end, else a negative errno. It leaves OpenSSL's queue of
 * errors empty, as the next call needs it. */
static int tls_outcome(struct transport *transport, int result)
{
    int system_code = negative_errno();
    int kind = SSL_get_error(transport->tls, result);
    ERR_clear_error();
    if (kind == SSL_ERROR_WANT_WRITE && transport_await_room(transport) < 0)
        return -ENOMEM;
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
        return -EAGAIN;
    if (kind == SSL_ERROR_SYSCALL)
        return system_code == -EAGAIN ? -EIO : system_code;
    return kind == SSL_ERROR_ZERO_RETURN ? 0 : -EPROTO;
}

int transport_handshake(struct transport *transport)
{
    ERR_clear_error();
    int result = SSL_do_handshake(transport->tls);
    int r = result == 1 ? 0 : tls_outcome(transport, result);
    return result != 1 && r == 0 ? -ECONNRESET : r;
}

static ssize_t receive(struct transport *transport, void *data, size_t size)
{
    if (!transport->tls) {
        ssize_t count = TEMP_FAILURE_RETRY(recv(transport->fd, data, size, 0));
        return count < 0 ? negative_errno() : count;
    }
    size_t count;
    ERR_clear_error();
    return SSL_read_ex(transport->tls, data, size, &count) == 1 ? (ssize_t)count : tls_outcome(transport, 0);
}

/* Returns how much there was room for. */
static ssize_t transmit(struct transport *transport, const uint8_t *data, size_t size)
{
    if (!transport->tls) {
        ssize_t count = TEMP_FAILURE_RETRY(send(transport->fd, data, size, MSG_NOSIGNAL));
        return count >= 0 ? count : errno == EAGAIN ? 0 : negative_errno();
    }
    size_t sent = 0;
    ERR_clear_error();
    for (size_t count; sent < size; sent += count) {
        if (SSL_write_ex(transport->tls, data + sent, size - sent, &count) == 1)
            continue;
        int r = tls_outcome(transport, 0);
        return r == -EAGAIN ? (ssize_t)sent : r == 0 ? -EPIPE : r;
    }
    return (ssize_t)sent;
}

ssize_t transport_read(struct transport *transport, void *data, size_t size)
{
    ssize_t count = receive(transport, data, size);
    if (count <= 0)
        transport->readable = transport->hangup_unchecked = false;
    if (count == 0)
        transport->hung_up = true;
    return count;
}

ssize_t transport_write(struct transport *transport, struct buffer *output)
{
    ssize_t count = transmit(transport, output->data, output->length);
    if (count < 0)
        return count;
    buffer_consume(output, (size_t)count);
    transport->writable = true;
    return output->length > 0 && transport_await_room(transport) < 0 ? -ENOMEM : count;
}

void transport_check_hangup(struct transport *transport)
{
    if (!transport->hangup_unchecked)
        return;
    struct pollfd state = {.fd = transport->fd, .events = POLLIN | POLLRDHUP};
    if (TEMP_FAILURE_RETRY(poll(&state, 1, 0)) < 0)
        return;
    transport->hangup_unchecked = false;
    if (state.revents & ~POLLIN)
        transport->hung_up = true;
    if (state.revents == 0 && !transport->tls) /* TLS may have read ahead */
        transport->readable = false;
}

void transport_end_output(struct transport *transport)
{
    if (transport->tls && SSL_is_init_finished(transport->tls) && SSL_shutdown(transport->tls) < 0)
        ERR_clear_error();
    (void)shutdown(transport->fd, SHUT_WR);
}

void transport_reset_on_close(struct transport *transport)
{
    struct linger at_once = {.l_onoff = 1};
    (void)setsockopt(transport->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}
