#include "gateway/judge.h"

#include <ifaddrs.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "gateway/tenant.h"

enum {
    OWN_ADDRESSES_KEPT_MS = 1000
};

void refusal_deny(struct refusal *refusal, const char *policy, const char *rule, const char *format, ...)
{
    char cause[sizeof(refusal->message) - NAME_SIZE - sizeof(refusal->rule) - 32];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof(cause), format, arguments);
    va_end(arguments);
    refusal->status = 403;
    copy_string(refusal->rule, sizeof(refusal->rule), rule);
    if (policy)
        format_string(refusal->message, sizeof(refusal->message), "refused: %s (policy \"%s\", %s)", cause,
                      policy, rule);
    else
        format_string(refusal->message, sizeof(refusal->message), "refused: %s (%s)", cause, rule);
}

void refusal_fail(struct refusal *refusal, int status, const char *format, ...)
{
    *refusal = (struct refusal){.status = status};
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(refusal->message, sizeof(refusal->message), format, arguments);
    va_end(arguments);
}

struct destination_text destination_format(const struct destination *destination)
{
    struct destination_text shown;
    bool brackets = strchr(destination->host.text, ':');
    format_string(shown.text, sizeof(shown.text), "%s%s%s:%u", brackets ? "[" : "", destination->host.text,
                  brackets ? "]" : "", destination->port);
    return shown;
}

static bool policy_is_usable(const struct tenant *tenant, const char *wanted, struct refusal *refusal)
{
    if (!tenant->policy->usable)
        refusal_deny(refusal, tenant->policy->name, "egress", "%s is not allowed while the policy's file %s",
                     wanted, tenant->policy->status == -ENOENT ? "is missing" : "has a mistake");
    return tenant->policy->usable;
}

static bool narrowing_consents(const struct tenant *tenant, const struct host *host,
                               const struct address *address, const char *wanted, struct refusal *refusal)
{
    bool allowed = narrowing_allows(&tenant->narrowing, host, address);
    if (!allowed)
        refusal_deny(refusal, NULL, "network.denyOut",
                     "%s is not allowed by this sandbox's own network settings", wanted);
    return allowed;
}

const struct egress_rule *judge_attempt(const struct tenant *tenant, const struct attempt *attempt,
                                        struct refusal *refusal)
{
    const struct destination *destination = &attempt->destination;
    struct destination_text wanted = destination_format(destination);
    if (!policy_is_usable(tenant, wanted.text, refusal))
        return NULL;
    const struct egress *egress = egress_of(tenant);
    const struct egress_rule *rule =
        attempt->method ? egress_decide(egress, destination, attempt->method, attempt->target)
                        : egress_next_rule(egress, destination, NULL);
    if (!rule) {
        struct egress_refusal why =
            egress_explain_refusal(egress, destination, attempt->method, attempt->target);
        refusal_deny(refusal, tenant->policy->name, why.rule, "%s", why.cause);
        return NULL;
    }
    const struct host *host = &destination->host;
    return narrowing_consents(tenant, host, host->is_address ? &host->address : NULL, wanted.text, refusal)
               ? rule
               : NULL;
}

/* If the host's addresses cannot be listed, any might be one of them. */
static bool is_own_address(const struct address *address)
{
    static struct ifaddrs *interfaces;
    static int64_t listed_ms;
    if (!interfaces || clock_boot_ms() - listed_ms > OWN_ADDRESSES_KEPT_MS) {
        freeifaddrs(move_pointer(interfaces));
        listed_ms = clock_boot_ms();
        if (getifaddrs(&interfaces) < 0)
            return true;
    }
    for (const struct ifaddrs *interface = interfaces; interface; interface = interface->ifa_next) {
        const struct sockaddr *own = interface->ifa_addr;
        if (own && (own->sa_family == AF_INET || own->sa_family == AF_INET6) &&
            memcmp(address_of_socket(own).bytes, address->bytes, sizeof(address->bytes)) == 0)
            return true;
    }
    return false;
}

bool judge_address(const struct tenant *tenant, const struct attempt *attempt, const struct address *address,
                   struct refusal *refusal)
{
    const struct egress_rule *rule = judge_attempt(tenant, attempt, refusal);
    if (!rule)
        return false;
    struct destination_text wanted = destination_format(&attempt->destination);
    bool own = rule->address_count == 0 && is_own_address(address);
    if (egress_rule_permits_address(rule, address, own))
        return narrowing_consents(tenant, &attempt->destination.host, address, wanted.text, refusal);

    char field[sizeof(refusal->rule)];
    format_string(field, sizeof(field), "egress[%zu].addresses", rule->number);
    refusal_deny(refusal, tenant->policy->name, field, "%s leads to %s, which is %s", wanted.text,
                 address_format(address).text,
                 rule->address_count > 0 ? "not among the rule's addresses"
                 : own                   ? "an address of the host itself"
                                         : "not a public address");
    return false;
}

bool judge_name(const struct tenant *tenant, const struct host *host, struct refusal *refusal)
{
    if (!policy_is_usable(tenant, host->text, refusal))
        return false;
    if (egress_lists_name(egress_of(tenant), host))
        return narrowing_consents(tenant, host, NULL, host->text, refusal);
    refusal_deny(refusal, tenant->policy->name, "egress", "%s was looked up, and is not an allowed host",
                 host->text);
    return false;
}

bool judge_claimed_host(const struct destination *destination, const struct host *claimed, uint16_t port,
                        struct refusal *refusal)
{
    if (string_equal(claimed->text, destination->host.text) && (port == 0 || port == destination->port))
        return true;
    struct destination other = {*claimed, port ? port : destination->port};
    refusal_deny(refusal, NULL, "names_must_agree", "a connection to %s asked for %s",
                 destination_format(destination).text, destination_format(&other).text);
    return false;
}

bool needs_inspection(const struct tenant *tenant, const struct destination *destination)
{
    const struct egress_rule *rule = egress_next_rule(egress_of(tenant), destination, NULL);
    return !rule || egress_rule_inspects(rule) || narrowing_headers(&tenant->narrowing, &destination->host);
}
