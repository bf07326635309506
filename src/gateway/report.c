#include "gateway/report.h"

#include <sys/param.h>

#include "base/clock.h"
#include "gateway/tenant.h"
#include "wire/packet_link.h"

enum {
    /* 20 a second, after a burst of 500. */
    EVENT_COST_MS = 50,
    BURST_MS = 500 * EVENT_COST_MS,

    UNSENT_MAX = 10000,
    RECORDED_PATH_LENGTH_MAX = 1024,

    /* Bits of a name's `reported`. */
    REPORTED_ALLOWED = 1 << 0,
    REPORTED_DENIED = 1 << 1,
    REPORTED_LOOKUP = 1 << 2,
};

static bool has_room(const struct gateway *gateway)
{
    return gateway->server || json_array_size(gateway->unsent_events) < UNSENT_MAX;
}

static void send_event(struct gateway *gateway, const char *sandbox, const char *event, json_t *detail)
{
    autojson json_t *packet =
        json_pack("{ss ss* ss so}", "type", "event", "sandbox", sandbox, "event", event, "detail", detail);
    if (packet && gateway->server)
        packet_link_send(gateway->server, move_pointer(packet), -1);
    else if (has_room(gateway))
        (void)json_array_append(gateway->unsent_events, packet);
}

void report_event(struct tenant *tenant, const char *event, json_t *detail)
{
    send_event(tenant->gateway, tenant->id, event, detail);
}

void report_installation_event(struct gateway *gateway, const char *event, json_t *detail)
{
    send_event(gateway, NULL, event, detail);
}

void report_backlog(struct gateway *gateway)
{
    for (size_t i = 0; i < json_array_size(gateway->unsent_events); i++)
        packet_link_send(gateway->server, json_incref(json_array_get(gateway->unsent_events, i)), -1);
    (void)json_array_clear(gateway->unsent_events);
}

/* The first for each name always passes, so that a flood cannot hide where a sandbox went. */
static bool may_report(struct tenant *tenant, struct report_allowance *allowance, const struct host *host,
                       unsigned bit)
{
    struct name *name = names_find(&tenant->names, host->text);
    int64_t now = clock_boot_ms();
    bool first = name && !(name->reported & bit);
    bool within_rate = allowance->spent_until_ms - now < BURST_MS;
    if (!has_room(tenant->gateway) || !(first || within_rate)) {
        allowance->unrecorded++;
        return false;
    }
    if (name)
        name->reported |= bit;
    if (within_rate)
        allowance->spent_until_ms = MAX(allowance->spent_until_ms, now) + EVENT_COST_MS;
    return true;
}

/* Without the query, which often holds a credential. */
static json_t *describe_attempt(const struct attempt *attempt)
{
    const char *target = attempt->target;
    uint16_t port = attempt->destination.port;
    return json_pack("{ss so* ss* so*}", "host", attempt->destination.host.text, "port",
                     port ? json_integer(port) : NULL, "method", attempt->method, "path",
                     target ? json_lossy_bytes(target, MIN(strcspn(target, "?"), RECORDED_PATH_LENGTH_MAX))
                            : NULL);
}

/* Takes `more`. */
static void report_attempt(struct tenant *tenant, const char *event, const struct attempt *attempt,
                           json_t *more)
{
    json_t *detail = describe_attempt(attempt);
    (void)json_object_update_new(detail, more);
    report_event(tenant, event, detail);
}

void report_refusal(struct tenant *tenant, const char *kind, const struct attempt *attempt,
                    const struct address *address, const struct refusal *refusal)
{
    unsigned bit = string_equal(kind, "dns") ? REPORTED_LOOKUP : REPORTED_DENIED;
    if (refusal->status != 403 ||
        !may_report(tenant, &tenant->reports.denied, &attempt->destination.host, bit))
        return;
    report_attempt(tenant, "egress.denied", attempt,
                   json_pack("{ss ss* s{ss ss sn so}}", "kind", kind, "address",
                             address ? address_format(address).text : NULL, "reason", "code", "egress_denied",
                             "rule", refusal->rule, "limit", "message", json_lossy_string(refusal->message)));
}

void report_allowed(struct tenant *tenant, const struct attempt *attempt, const struct egress_rule *rule)
{
    if (!may_report(tenant, &tenant->reports.allowed, &attempt->destination.host, REPORTED_ALLOWED))
        return;
    json_t *secrets = rule->secret_count > 0 ? json_array() : NULL;
    for (size_t i = 0; i < rule->secret_count; i++)
        (void)json_array_append_new(secrets, json_string(rule->secrets[i].name));
    report_attempt(tenant, "egress.allowed", attempt,
                   json_pack("{so sb so*}", "rule", json_sprintf("egress[%zu]", rule->number), "inspected",
                             attempt->method != NULL, "secrets", secrets));
}

void report_finish(struct tenant *tenant)
{
    struct report_limits *limits = &tenant->reports;
    if (limits->allowed.unrecorded + limits->denied.unrecorded == 0 || !has_room(tenant->gateway))
        return;
    report_event(tenant, "egress.unrecorded",
                 json_pack("{sI sI}", "allowed", (json_int_t)limits->allowed.unrecorded, "denied",
                           (json_int_t)limits->denied.unrecorded));
    limits->allowed.unrecorded = limits->denied.unrecorded = 0;
}
