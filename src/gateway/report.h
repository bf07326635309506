/* Tells the server what was allowed and denied, at a rate that one sandbox cannot turn against the record. */
#pragma once

#include "base/json.h"
#include "gateway/judge.h"

struct gateway;

/* Starts zeroed. Denials have an allowance of their own, so that allowed traffic cannot crowd them out. */
struct report_limits {
    struct report_allowance {
        int64_t spent_until_ms;
        uint64_t unrecorded;
    } allowed, denied;
};

/* `kind` is "dns", "connection" or "request". `address` may be NULL. A mere failure is not reported. */
void report_refusal(struct tenant *tenant, const char *kind, const struct attempt *attempt,
                    const struct address *address, const struct refusal *refusal);
void report_allowed(struct tenant *tenant, const struct attempt *attempt, const struct egress_rule *rule);

/* Reports how many were over the rate since the last call, if any were. */
void report_finish(struct tenant *tenant);

/* These take `detail`. */
void report_event(struct tenant *tenant, const char *event, json_t *detail);
void report_installation_event(struct gateway *gateway, const char *event, json_t *detail);

/* Sends what was kept while there was no server. */
void report_backlog(struct gateway *gateway);
