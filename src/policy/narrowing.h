/* What a request adds to its policy's egress rules: E2B's `network`. A connection needs the consent of both,
 * so this can only take away. */
#pragma once

#include "base/json.h"
#include "policy/egress.h"

enum {
    NARROWING_SIZE_MAX = 64 * 1024, /* as compact JSON */
    NARROWING_LIST_MAX = 1000,      /* items in allowOut, and in denyOut */
    NARROWING_HOSTS_MAX = 100,      /* with header rules */
    NARROWING_HEADERS_MAX = 32,     /* for one host */
    NARROWING_VALUE_LENGTH_MAX = 8192,
};

/* How a header rule's value names a secret of its key's; "}" follows the name. */
#define SECRET_REFERENCE_PREFIX "${e2b.secrets."

struct header_rule {
    struct host_pattern host;
    json_t *headers; /* names in lower case, and their values */
};

/* A zeroed one takes nothing away. */
struct narrowing {
    struct host_pattern *allowed_names;
    size_t allowed_name_count;
    struct address_range *allowed_ranges;
    size_t allowed_range_count;
    struct address_range *denied_ranges;
    size_t denied_range_count;
    bool denies_all; /* 0.0.0.0/0 is denied, which stands for IPv6 too */
    struct header_rule *header_rules;
    size_t header_rule_count;
};

void narrowing_free(struct narrowing *narrowing);
#define autofree_narrowing __attribute__((cleanup(narrowing_free)))

/* `network` may be NULL, and has any of allowOut, denyOut, rules and allow_internet_access, as E2B's API
 * writes them. Any other field is -EINVAL, and a reference to an identity token is -ENOSYS. */
must_check int narrowing_parse(const json_t *network, struct narrowing *ret_narrowing, struct error *err);

/* -EPERM if it names a host or range of which the policy allows nothing; the message says which. */
must_check int narrowing_check(const struct narrowing *narrowing, const struct egress *egress,
                               struct error *err);

/* With `address` NULL: whether any address of the host could be allowed, so that a lookup is worth making. */
bool narrowing_allows(const struct narrowing *narrowing, const struct host *host,
                      const struct address *address);

/* Whether the answer for this name depends on its address. */
bool narrowing_needs_address(const struct narrowing *narrowing, const struct host *host);

/* The headers to set: an exact host's, else the longest wildcard's, else NULL. */
const json_t *narrowing_headers(const struct narrowing *narrowing, const struct host *host);
