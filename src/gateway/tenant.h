/* A sandbox, as the gateway knows it. Traffic belongs to the tenant whose socket it arrived on. */
#pragma once

#include "gateway/gateway.h"
#include "gateway/names.h"
#include "gateway/report.h"
#include "policy/narrowing.h"

enum {
    SANDBOX_CONNECTIONS_MAX = 512,
    KEY_CONNECTIONS_MAX = 4096,
    /* A sandbox can always have this many, whatever its neighbours use. */
    RESERVED_CONNECTIONS = 4,
};

struct key_load {
    char name[NAME_SIZE];
    size_t tenants;
    size_t connections;
    LIST_ENTRY(key_load) entry;
};

struct tenant {
    struct gateway *gateway;
    char id[SANDBOX_ID_SIZE];
    struct key_load *key;
    struct cached_policy *policy;
    struct narrowing narrowing;
    struct names names;
    struct report_limits reports;
    bool confirmed; /* by the server that is connected now */

    struct event *listener; /* each of these owns its descriptor */
    struct event *dns_socket;
    LIST_HEAD(, flow) flows;
    size_t flow_count;
    LIST_ENTRY(tenant) entry;
};

struct tenant *tenant_find(const struct gateway *gateway, const char *id);
must_check int tenant_new(struct gateway *gateway, const char *id, const char *key, const char *policy,
                          struct tenant **ret_tenant, struct error *err);

/* Closes its connections. Its names stay on disk. */
void tenant_free(struct tenant *tenant);

/* Takes over the TCP listener or the DNS socket. */
must_check int tenant_take_socket(struct tenant *tenant, int socket, struct error *err);

/* Closes the connections that its policy and narrowing no longer allow. */
void tenant_judge_again(struct tenant *tenant);

/* Counts a connection in, or returns the cap that forbids it. */
must_check const char *tenant_admit_connection(struct tenant *tenant);
void tenant_release_connection(struct tenant *tenant);

static inline const struct egress *egress_of(const struct tenant *tenant)
{
    return &tenant->policy->policy.egress;
}
