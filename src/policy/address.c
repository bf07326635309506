#include <arpa/inet.h>

#include "base/text.h"
#include "policy/host.h"
#include "policy/mistake.h"

enum {
    ADDRESS_BITS = 128,
    IPV4_OFFSET = 12,
    IPV4_PREFIX_LENGTH = IPV4_OFFSET * 8,
};

/* clang-format off */
#define IPV4_RANGE(a, b, c, d, length) {{{[10] = 0xff, 0xff, a, b, c, d}}, IPV4_PREFIX_LENGTH + (length)}
/* clang-format on */

static const struct address_range ALL_IPV4 = IPV4_RANGE(0, 0, 0, 0, 0);
static const struct address_range GLOBAL_UNICAST = {{{0x20}}, 3};
static const struct address_range NAT64 = {{{0x00, 0x64, 0xff, 0x9b}}, 96};
static const struct address_range SIX_TO_FOUR = {{{0x20, 0x02}}, 16};

/* IANA's special-purpose ranges that are not globally reachable, with the few anycast addresses among them,
 * which lead to the nearest network's own equipment. IPv6 outside GLOBAL_UNICAST needs no entry. */
static const struct address_range SPECIAL_RANGES[] = {
    IPV4_RANGE(0, 0, 0, 0, 8),        /* this network */
    IPV4_RANGE(10, 0, 0, 0, 8),       /* private */
    IPV4_RANGE(100, 64, 0, 0, 10),    /* shared; holds Alibaba Cloud's metadata service */
    IPV4_RANGE(127, 0, 0, 0, 8),      /* loopback */
    IPV4_RANGE(168, 63, 129, 16, 32), /* Azure's platform services; in no registry */
    IPV4_RANGE(169, 254, 0, 0, 16),   /* link-local; holds most metadata services */
    IPV4_RANGE(172, 16, 0, 0, 12),    /* private */
    IPV4_RANGE(192, 0, 0, 0, 24),     /* protocol assignments */
    IPV4_RANGE(192, 0, 2, 0, 24),     /* documentation */
    IPV4_RANGE(192, 88, 99, 0, 24),   /* 6to4 relays */
    IPV4_RANGE(192, 168, 0, 0, 16),   /* private */
    IPV4_RANGE(198, 18, 0, 0, 15),    /* benchmarking */
    IPV4_RANGE(198, 51, 100, 0, 24),  /* documentation */
    IPV4_RANGE(203, 0, 113, 0, 24),   /* documentation */
    IPV4_RANGE(224, 0, 0, 0, 3),      /* multicast, reserved and broadcast */
    {{{0x20, 0x01}}, 23},             /* protocol assignments, Teredo among them */
    {{{0x20, 0x01, 0x0d, 0xb8}}, 32}, /* documentation */
    {{{0x3f, 0xff}}, 20},             /* documentation */
};

static struct address address_of_ipv4(const void *bytes)
{
    struct address address = ALL_IPV4.first;
    memcpy(address.bytes + IPV4_OFFSET, bytes, sizeof(struct in_addr));
    return address;
}

int address_parse(const char *text, struct address *ret_address)
{
    struct address address;
    if (inet_pton(AF_INET, text, address.bytes) == 1)
        *ret_address = address_of_ipv4(address.bytes);
    else if (inet_pton(AF_INET6, text, address.bytes) == 1)
        *ret_address = address;
    else
        return -EINVAL;
    return 0;
}

struct address address_of_socket(const struct sockaddr *socket_address)
{
    const uint8_t *bytes = (const uint8_t *)socket_address;
    if (socket_address->sa_family == AF_INET)
        return address_of_ipv4(bytes + offsetof(struct sockaddr_in, sin_addr));
    struct address address;
    memcpy(address.bytes, bytes + offsetof(struct sockaddr_in6, sin6_addr), sizeof(address.bytes));
    return address;
}

socklen_t address_to_socket(const struct address *address, uint16_t port, struct sockaddr_storage *ret_socket)
{
    memset(ret_socket, 0, sizeof(*ret_socket));
    if (address_is_ipv4(address)) {
        struct sockaddr_in v4 = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&v4.sin_addr, address->bytes + IPV4_OFFSET, sizeof(v4.sin_addr));
        memcpy(ret_socket, &v4, sizeof(v4));
        return sizeof(v4);
    }
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&v6.sin6_addr, address->bytes, sizeof(v6.sin6_addr));
    memcpy(ret_socket, &v6, sizeof(v6));
    return sizeof(v6);
}

bool address_is_ipv4(const struct address *address)
{
    return memcmp(address->bytes, ALL_IPV4.first.bytes, IPV4_OFFSET) == 0;
}

struct address_text address_format(const struct address *address)
{
    struct address_text shown = {""};
    bool ipv4 = address_is_ipv4(address);
    (void)inet_ntop(ipv4 ? AF_INET : AF_INET6, address->bytes + (ipv4 ? IPV4_OFFSET : 0), shown.text,
                    sizeof(shown.text));
    return shown;
}

static struct address masked(struct address address, unsigned prefix_length)
{
    for (unsigned i = prefix_length / 8; i < sizeof(address.bytes); i++)
        address.bytes[i] &= (uint8_t)(i == prefix_length / 8 ? 0xff00U >> prefix_length % 8 : 0);
    return address;
}

bool address_range_contains(const struct address_range *range, const struct address *address)
{
    return address_is_ipv4(&range->first) == address_is_ipv4(address) &&
           memcmp(masked(*address, range->prefix_length).bytes, range->first.bytes, sizeof(*address)) == 0;
}

bool address_ranges_overlap(const struct address_range *a, const struct address_range *b)
{
    return address_range_contains(a, &b->first) || address_range_contains(b, &a->first);
}

static bool is_special(const struct address_range *range)
{
    for (const struct address_range *special = SPECIAL_RANGES;
         special < SPECIAL_RANGES + COUNT_OF(SPECIAL_RANGES); special++)
        if (special->prefix_length <= range->prefix_length && address_range_contains(special, &range->first))
            return true;
    return false;
}

static bool carries_public_ipv4(const struct address *address, size_t offset)
{
    return !is_special(&(struct address_range){address_of_ipv4(address->bytes + offset), ADDRESS_BITS});
}

static bool is_isatap(const struct address *address)
{
    return (address->bytes[8] & 0xfc) == 0 && memcmp(address->bytes + 9, "\x00\x5e\xfe", 3) == 0;
}

bool address_is_public(const struct address *address)
{
    if (address_is_ipv4(address) || address_range_contains(&NAT64, address))
        return carries_public_ipv4(address, IPV4_OFFSET);
    if (address_range_contains(&SIX_TO_FOUR, address) && !carries_public_ipv4(address, 2))
        return false;
    if (is_isatap(address) && !carries_public_ipv4(address, IPV4_OFFSET))
        return false;
    return address_range_contains(&GLOBAL_UNICAST, address) &&
           !is_special(&(struct address_range){*address, ADDRESS_BITS});
}

bool address_range_may_be_public(const struct address_range *range)
{
    return !is_special(range) && (address_is_ipv4(&range->first) || address_ranges_overlap(range, &NAT64) ||
                                  address_ranges_overlap(range, &GLOBAL_UNICAST));
}

int address_range_parse(const char *text, struct address_range *ret_range, struct error *err)
{
    size_t length = strcspn(text, "/");
    char first[INET6_ADDRSTRLEN] = "";
    if (length < sizeof(first))
        memcpy(first, text, length);
    struct address address;
    if (address_parse(first, &address) < 0)
        return refuse(err, -EINVAL,
                      "%s is not an address or a range; write one such as 10.2.0.7, 10.2.0.0/16 or fd00::/8",
                      excerpt_of(text).text);

    unsigned implied = strchr(first, ':') ? 0 : IPV4_PREFIX_LENGTH;
    uint64_t bits = ADDRESS_BITS - implied;
    if (text[length] && parse_unsigned(text + length + 1, ADDRESS_BITS - implied, &bits) < 0)
        return refuse(err, -EINVAL, "%s has no valid prefix length; put 0 to %u after the slash",
                      excerpt_of(text).text, ADDRESS_BITS - implied);

    uint8_t prefix_length = (uint8_t)(implied + bits);
    struct address_range range = {masked(address, prefix_length), prefix_length};
    if (memcmp(range.first.bytes, address.bytes, sizeof(address.bytes)) != 0)
        return refuse(err, -EINVAL,
                      "%s does not start its range; write %s for the range, or %s for one address",
                      excerpt_of(text).text, address_range_format(&range).text, first);
    *ret_range = range;
    return 0;
}

struct address_text address_range_format(const struct address_range *range)
{
    struct address_text shown = address_format(&range->first);
    size_t length = strlen(shown.text);
    if (range->prefix_length < ADDRESS_BITS)
        format_string(shown.text + length, sizeof(shown.text) - length, "/%d",
                      range->prefix_length - (address_is_ipv4(&range->first) ? IPV4_PREFIX_LENGTH : 0));
    return shown;
}
