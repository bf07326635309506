/* JSON objects over a packet socket on a libevent loop, each with a descriptor if need be. */
#pragma once

#include <event2/event.h>

#include "base/json.h"

enum {
    PACKET_SIZE_MAX = 160 * 1024,
    PACKETS_WAITING_SIZE_MAX = 64 << 20, /* a peer that is this far behind loses its link */
};

struct packet_link;

/* These run from the loop. Only `on_closed` may free the link, and nothing follows it. */
struct packet_callbacks {
    /* `*fd` is -1 or a descriptor, which is closed afterwards unless it is moved out. */
    void (*on_packet)(void *owner, json_t *packet, int *fd);
    void (*on_closed)(void *owner);
};

/* Takes over the non-blocking socket, even if it fails. */
must_check struct packet_link *packet_link_new(struct event_base *loop, int socket,
                                               const struct packet_callbacks *callbacks, void *owner);
void packet_link_free(struct packet_link *link);

/* Takes `packet`, and `fd` unless that is -1. It is sent at once if there is room. If it can never be sent,
 * the link closes. */
void packet_link_send(struct packet_link *link, json_t *packet, int fd);
