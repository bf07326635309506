/* Host names and addresses. Each is parsed once, and that value serves policy, secret, dial and record. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/socket.h>

#include "base/error.h"

enum {
    HOST_NAME_LENGTH_MAX = 253,
    HOST_SIZE = HOST_NAME_LENGTH_MAX + 1,
};

/* IPv4 is held in its IPv4-mapped form, so that an address has one value however it was written. */
struct address {
    uint8_t bytes[16];
};

struct address_range {
    struct address first;
    uint8_t prefix_length; /* of the 128 bits */
};

struct address_text {
    char text[64];
};

/* Only what inet_pton() takes: no octal, short forms or zones. */
must_check int address_parse(const char *text, struct address *ret_address);
struct address address_of_socket(const struct sockaddr *socket_address); /* AF_INET or AF_INET6 */
socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *ret_socket);
bool address_is_ipv4(const struct address *address);
struct address_text address_format(const struct address *address);

/* False for loopback, private, link-local, shared, multicast, documentation and other special ranges, for
 * the well-known metadata services, and for IPv6 forms that carry such an IPv4 address. */
bool address_is_public(const struct address *address);

/* "10.2.0.0/16", "fd00::/8", or one address. */
must_check int address_range_parse(const char *text, struct address_range *ret_range, struct error *err);
/* An IPv6 range, even ::/0, holds no IPv4 address. */
bool address_range_contains(const struct address_range *range, const struct address *address);
bool address_ranges_overlap(const struct address_range *a, const struct address_range *b);
/* False only if none of its addresses is public. */
bool address_range_may_be_public(const struct address_range *range);
struct address_text address_range_format(const struct address_range *range);

/* A name in lower case without a final dot, or an address. */
struct host {
    char text[HOST_SIZE]; /* of either; an IPv6 address has no brackets */
    bool is_address;
    struct address address;
};

/* A name's labels hold letters, digits, '-' and '_', and its last is not a number. */
must_check int host_parse(const char *text, size_t length, struct host *ret_host);
struct host host_of_address(const struct address *address);

/* HOST or HOST:PORT, as in a Host header, with IPv6 in brackets. `ret_port` is 0 if none is given. */
must_check int authority_parse(const char *text, struct host *ret_host, uint16_t *ret_port);

/* "example.com"; "*.example.com", at any depth but never the apex; or "*", which is every name but the local
 * ones: those of one label, and those under .internal, .local, .localdomain and .localhost. */
struct host_pattern {
    char text[HOST_SIZE];
};

must_check int host_pattern_parse(const char *text, struct host_pattern *ret_pattern, struct error *err);
/* Only "*" matches an address. */
bool host_pattern_matches(const struct host_pattern *pattern, const struct host *host);
/* Whether `outer` matches every name that `inner` does. */
bool host_pattern_covers(const struct host_pattern *outer, const struct host_pattern *inner);
