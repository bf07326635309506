/* Netlink requests, sent to the kernel many at a time. */
#pragma once

#include <libmnl/libmnl.h>

#include "base/scope.h"

/* Requests are made of constants only, and the longest batch fills under a third of this. */
struct netlink_batch {
    _Alignas(struct nlmsghdr) char data[4096];
    struct nlmsghdr *last;
};

/* Starts a request with its family's header. It can take attributes until the next is started. */
struct nlmsghdr *netlink_add(struct netlink_batch *batch, uint16_t type, uint16_t flags, const void *header,
                             size_t header_size);

/* Returns 0 or the first request's failure. The last that can fail, and no other, must have NLM_F_ACK. */
must_check int netlink_send(int socket, const struct netlink_batch *batch);
