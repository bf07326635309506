#include "http/transport.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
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
    if (what & EV_WRITE)
        transport->writable = true;
    else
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
    close_fd(&transport->fd);
}

ssize_t transport_read(struct transport *transport, void *data, size_t size)
{
    ssize_t count = TEMP_FAILURE_RETRY(recv(transport->fd, data, size, 0));
    if (count > 0)
        return count;
    transport->readable = transport->hangup_unchecked = false;
    if (count == 0)
        transport->hung_up = true;
    return count < 0 ? negative_errno() : 0;
}

ssize_t transport_write(struct transport *transport, struct buffer *output)
{
    ssize_t count = TEMP_FAILURE_RETRY(send(transport->fd, output->data, output->length, MSG_NOSIGNAL));
    if (count < 0 && errno != EAGAIN)
        return negative_errno();
    if (count > 0)
        buffer_consume(output, (size_t)count);
    transport->writable = output->length == 0;
    /* The event stays for the connection's life: one that has blocked once will block again. */
    if (!transport->writable && event_add(transport->write_event, NULL) < 0)
        return -ENOMEM;
    return count < 0 ? 0 : count;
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
    if (state.revents == 0)
        transport->readable = false;
}

void transport_end_output(struct transport *transport)
{
    (void)shutdown(transport->fd, SHUT_WR);
}

void transport_reset_on_close(struct transport *transport)
{
    struct linger at_once = {.l_onoff = 1};
    (void)setsockopt(transport->fd, SOL_SOCKET, SO_LINGER, &at_once, sizeof(at_once));
}
