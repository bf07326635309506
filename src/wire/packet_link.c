#include "wire/packet_link.h"

#include <string.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "base/unix_socket.h"

enum {
    PACKETS_IN_TURN = 64
};

struct waiting_packet {
    struct buffer text;
    int fd;
    STAILQ_ENTRY(waiting_packet) entry;
};

struct packet_link {
    int socket;
    struct event *readable;
    struct event *writable;
    const struct packet_callbacks *callbacks;
    void *owner;
    STAILQ_HEAD(, waiting_packet) waiting;
    size_t waiting_size;
};

/* A packet may hold a secret. */
static void drop_first(struct packet_link *link)
{
    struct waiting_packet *packet = STAILQ_FIRST(&link->waiting);
    STAILQ_REMOVE_HEAD(&link->waiting, entry);
    link->waiting_size -= packet->text.length;
    if (packet->text.data)
        explicit_bzero(packet->text.data, packet->text.length);
    buffer_free(&packet->text);
    close_fd(&packet->fd);
    free(packet);
}

/* The reader then finds the end, and tells the owner. */
static void break_link(struct packet_link *link)
{
    (void)shutdown(link->socket, SHUT_RDWR);
    while (!STAILQ_EMPTY(&link->waiting))
        drop_first(link);
}

static void on_writable(evutil_socket_t socket, short events, void *context)
{
    struct packet_link *link = context;
    for (const struct waiting_packet *packet; (packet = STAILQ_FIRST(&link->waiting)); drop_first(link)) {
        int r = send_with_fd(link->socket, packet->text.data, packet->text.length, packet->fd);
        if (r < 0 && (r != -EAGAIN || event_add(link->writable, NULL) < 0))
            break_link(link);
        if (r < 0)
            return;
    }
}

static void on_readable(evutil_socket_t socket, short events, void *context)
{
    static char text[PACKET_SIZE_MAX];
    struct packet_link *link = context;
    for (int i = 0; i < PACKETS_IN_TURN; i++) {
        autoclose int fd = -1;
        ssize_t size = receive_with_fd(socket, text, sizeof(text), &fd);
        /* A reset only says that the peer left packets of ours unread. Its own are still to be had. */
        if (size == -EAGAIN || size == -ECONNRESET)
            return;
        autojson json_t *packet = size > 0 ? json_loadb(text, (size_t)size, 0, NULL) : NULL;
        explicit_bzero(text, size > 0 ? (size_t)size : 0);
        if (!json_is_object(packet)) {
            (void)event_del(link->readable);
            break_link(link);
            link->callbacks->on_closed(link->owner);
            return;
        }
        link->callbacks->on_packet(link->owner, packet, &fd);
    }
}

struct packet_link *packet_link_new(struct event_base *loop, int socket,
                                    const struct packet_callbacks *callbacks, void *owner)
{
    struct packet_link *link = malloc(sizeof(*link));
    if (!link) {
        close_fd(&socket);
        return NULL;
    }
    *link = (struct packet_link){
        .socket = socket,
        .readable = event_new(loop, socket, EV_READ | EV_PERSIST, on_readable, link),
        .writable = event_new(loop, socket, EV_WRITE, on_writable, link),
        .callbacks = callbacks,
        .owner = owner,
    };
    STAILQ_INIT(&link->waiting);
    if (!link->readable || !link->writable || event_add(link->readable, NULL) < 0) {
        packet_link_free(link);
        return NULL;
    }
    return link;
}

void packet_link_free(struct packet_link *link)
{
    if (!link)
        return;
    break_link(link);
    if (link->readable)
        event_free(link->readable);
    if (link->writable)
        event_free(link->writable);
    close_fd(&link->socket);
    free(link);
}

void packet_link_send(struct packet_link *link, json_t *packet, int fd)
{
    autojson json_t *owned = packet;
    struct waiting_packet *waiting = calloc(1, sizeof(*waiting));
    if (!waiting) {
        close_fd(&fd);
        break_link(link);
        return;
    }
    waiting->fd = fd;
    append_json(&waiting->text, owned);
    bool first = STAILQ_EMPTY(&link->waiting);
    STAILQ_INSERT_TAIL(&link->waiting, waiting, entry);
    link->waiting_size += waiting->text.length;
    if (waiting->text.failed || waiting->text.length > PACKET_SIZE_MAX ||
        link->waiting_size > PACKETS_WAITING_SIZE_MAX)
        break_link(link);
    else if (first)
        on_writable(link->socket, EV_WRITE, link);
}
