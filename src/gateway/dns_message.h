/* As much of DNS (RFC 1035) as it takes to answer one question with at most one address. */
#pragma once

#include "base/buffer.h"
#include "policy/host.h"

enum {
    DNS_QUERY_SIZE_MAX = 1024,
    DNS_TYPE_A = 1,
    DNS_TYPE_PTR = 12,
    DNS_TYPE_AAAA = 28,
};

enum dns_outcome {
    DNS_FOUND = 0,
    DNS_MALFORMED = 1,
    DNS_FAILED = 2,
    DNS_NO_SUCH_NAME = 3,
    DNS_NOT_IMPLEMENTED = 4,
};

struct dns_query {
    const uint8_t *message;
    size_t echoed_size; /* of the header, and of the question if that is sound */
    uint16_t type;
    struct host host;
};

/* Returns DNS_FOUND for a question about a host name, else the outcome to answer with, or -EBADMSG for what
 * deserves no answer. */
must_check int dns_query_parse(const uint8_t *message, size_t size, struct dns_query *ret_query);

/* `address` is in host byte order, or 0 for an answer with no record. */
void dns_answer_append(struct buffer *out, const struct dns_query *query, enum dns_outcome outcome,
                       uint32_t address);
