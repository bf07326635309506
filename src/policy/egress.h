/* A policy's egress rules, and the judging of connections and requests by them. */
#pragma once

#include "base/text.h"
#include "policy/host.h"

enum {
    EGRESS_RULES_MAX = 1000,
    EGRESS_LIST_MAX = 100, /* ports, addresses, methods or paths in one rule */
    EGRESS_SECRETS_MAX = 8,
    HEADER_NAME_SIZE = 128,
    SECRET_FORMAT_SIZE = 256,
};

/* What the workload finds in a secret's variable, followed by the secret's name. */
#define PLACEHOLDER_PREFIX "berm-placeholder-"

struct secret_binding {
    char name[NAME_SIZE];
    char header[HEADER_NAME_SIZE];   /* in lower case */
    char format[SECRET_FORMAT_SIZE]; /* holds "{}" once; "" for Basic auth */
    char basic_user[SECRET_FORMAT_SIZE];
    char variable[HEADER_NAME_SIZE]; /* or "" */
};

struct port_range {
    uint16_t first, last;
};

/* Methods and paths that are absent allow all. A rule has a host, addresses or both. */
struct egress_rule {
    size_t number; /* from 1 */
    size_t line;
    struct host_pattern host; /* "" in a rule for connections straight to its addresses */
    struct port_range *ports; /* 80 and 443 unless set */
    size_t port_count;
    struct address_range *addresses; /* where the host may lead; if absent, to any public address */
    size_t address_count;
    char **methods;
    size_t method_count;
    char **paths;
    size_t path_count;
    struct secret_binding *secrets;
    size_t secret_count;
};

/* A zeroed one allows nothing. */
struct egress {
    struct egress_rule *rules;
    size_t count;
};

void egress_free(struct egress *egress);

struct destination {
    struct host host;
    uint16_t port;
};

/* The first rule after `previous`, which may be NULL, for this host and port. An address is matched by a rule
 * without a host that lists it, and by "*" if it is public. */
const struct egress_rule *egress_next_rule(const struct egress *egress, const struct destination *destination,
                                           const struct egress_rule *previous);

/* Whether any rule matches the name, on whatever port. */
bool egress_lists_name(const struct egress *egress, const struct host *host);

/* A connection is inspected if the first rule for its host and port has methods, paths or secrets. */
bool egress_rule_inspects(const struct egress_rule *rule);

/* The first rule that matches all of these, or NULL. `target` is as sent; its query is ignored. No pattern
 * matches a path that has a dot segment, however that is escaped. */
const struct egress_rule *egress_decide(const struct egress *egress, const struct destination *destination,
                                        const char *method, const char *target);

/* `own` says that the address is one of this machine's, which then counts as not public. */
bool egress_rule_permits_address(const struct egress_rule *rule, const struct address *address, bool own);

/* Why egress_decide() gave NULL. With `method` NULL, why egress_next_rule() did. */
struct egress_refusal {
    char rule[48];   /* "egress", or such as "egress[2].methods" */
    char cause[400]; /* such as "cdn.test:443 is not an allowed destination" */
};

struct egress_refusal egress_explain_refusal(const struct egress *egress,
                                             const struct destination *destination, const char *method,
                                             const char *target);

/* False for a malformed name, and for Host and the headers that frame a message or govern a connection. */
bool is_settable_header(const char *name);
