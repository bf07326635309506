#include "tiers/netlink.h"

#include <string.h>

#include "base/error.h"

static size_t batch_size(const struct netlink_batch *batch)
{
    return batch->last ? (size_t)((char *)mnl_nlmsg_get_payload_tail(batch->last) - batch->data) : 0;
}

struct nlmsghdr *netlink_add(struct netlink_batch *batch, uint16_t type, uint16_t flags, const void *header,
                             size_t header_size)
{
    size_t used = batch_size(batch);
    if (used > sizeof(batch->data) / 2)
        abort();
    struct nlmsghdr *request = batch->last = mnl_nlmsg_put_header(batch->data + used);
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | flags;
    memcpy(mnl_nlmsg_put_extra_header(request, header_size), header, header_size);
    return request;
}

/* The kernel does the work within send(), and queues its answers in order. */
int netlink_send(int socket, const struct netlink_batch *batch)
{
    struct {
        struct nlmsghdr header;
        struct nlmsgerr outcome;
    } answer;
    if (send(socket, batch->data, batch_size(batch), 0) < 0)
        return negative_errno();
    ssize_t size = recv(socket, &answer, sizeof(answer), MSG_DONTWAIT);
    if (size < 0)
        return negative_errno();
    return size == sizeof(answer) && answer.header.nlmsg_type == NLMSG_ERROR ? answer.outcome.error : -EPROTO;
}
