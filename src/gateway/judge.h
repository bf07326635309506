/* Every decision about a sandbox's traffic. Its policy and its narrowing must both consent. */
#pragma once

#include "policy/egress.h"

struct tenant;

/* What the workload is after. */
struct attempt {
    struct destination destination;
    const char *method; /* NULL for a connection, whose requests are not known */
    const char *target;
};

struct refusal {
    int status; /* for an HTTP client: 403 for a denial, 502 for a failure, and 0 while there is neither */
    char rule[48];
    char message[640];
};

/* `rule` is the field that forbids it, and `policy` is NULL if that is not a policy's. */
void refusal_deny(struct refusal *refusal, const char *policy, const char *rule, const char *format, ...)
    printf_like(4, 5);
void refusal_fail(struct refusal *refusal, int status, const char *format, ...) printf_like(3, 4);

struct destination_text {
    char text[HOST_SIZE + sizeof("[]:65535")];
};

struct destination_text destination_format(const struct destination *destination);

/* The rule that decides, or NULL and the refusal. A rule lasts only until the policy is read again. */
const struct egress_rule *judge_attempt(const struct tenant *tenant, const struct attempt *attempt,
                                        struct refusal *refusal);

/* For an address that the host resolved to, or is. */
bool judge_address(const struct tenant *tenant, const struct attempt *attempt, const struct address *address,
                   struct refusal *refusal);

/* Whether the name is allowed on any port. */
bool judge_name(const struct tenant *tenant, const struct host *host, struct refusal *refusal);

/* For the name that a client gave in its handshake or its request. `port` is 0 if it gave none. */
bool judge_claimed_host(const struct destination *destination, const struct host *claimed, uint16_t port,
                        struct refusal *refusal);

bool needs_inspection(const struct tenant *tenant, const struct destination *destination);
