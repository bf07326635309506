/* Answers a sandbox's DNS queries, without ever asking anyone else.
 *
 * A name that is not allowed gets an address too, so that the connection which follows can be told why. */
#pragma once

#include <event2/event.h>

#include "base/buffer.h"

struct tenant;

/* Appends nothing if the query deserves no answer. */
void dns_answer(struct tenant *tenant, const uint8_t *message, size_t size, struct buffer *answer);

/* For the tenant's UDP socket. */
void dns_on_datagram(evutil_socket_t socket, short events, void *tenant);

/* Over TCP: answers the first query in `in` if it is whole. Returns 1, 0 if it is not, or -EBADMSG. */
must_check int dns_answer_stream(struct tenant *tenant, struct buffer *in, struct buffer *out);
