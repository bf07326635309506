#include "policy/egress.h"

#include <ctype.h>
#include <strings.h>
#include <sys/param.h>

#include "policy/mistake.h"
#include "policy/path_pattern.h"

static void free_strings(char **strings, size_t count)
{
    for (size_t i = 0; i < count; i++)
        free(strings[i]);
    free((void *)strings);
}

void egress_free(struct egress *egress)
{
    for (size_t i = 0; i < egress->count; i++) {
        struct egress_rule *rule = &egress->rules[i];
        free(rule->ports);
        free(rule->addresses);
        free_strings(rule->methods, rule->method_count);
        free_strings(rule->paths, rule->path_count);
        free(rule->secrets);
    }
    free(egress->rules);
    *egress = (struct egress){0};
}

bool egress_rule_permits_address(const struct egress_rule *rule, const struct address *address, bool own)
{
    for (size_t i = 0; i < rule->address_count; i++)
        if (address_range_contains(&rule->addresses[i], address))
            return true;
    return rule->address_count == 0 && !own && address_is_public(address);
}

static bool matches_host(const struct egress_rule *rule, const struct host *host)
{
    if (!host->is_address)
        return host_pattern_matches(&rule->host, host);
    return (!rule->host.text[0] || host_pattern_matches(&rule->host, host)) &&
           egress_rule_permits_address(rule, &host->address, false);
}

static bool matches_port(const struct egress_rule *rule, uint16_t port)
{
    for (size_t i = 0; i < rule->port_count; i++)
        if (port >= rule->ports[i].first && port <= rule->ports[i].last)
            return true;
    return false;
}

static bool matches_method(const struct egress_rule *rule, const char *method)
{
    for (size_t i = 0; i < rule->method_count; i++)
        if (string_equal(rule->methods[i], method))
            return true;
    return rule->method_count == 0;
}

struct request_path {
    const char *text;
    size_t length;
    bool ambiguous; /* a server might take it for another path than the one that a pattern sees */
};

static struct request_path path_of(const char *target)
{
    size_t length = strcspn(target, "?");
    return (struct request_path){target, length,
                                 memchr(target, '#', length) || path_has_dot_segment(target, length)};
}

static bool matches_path(const struct egress_rule *rule, const struct request_path *path)
{
    for (size_t i = 0; i < rule->path_count && !path->ambiguous; i++)
        if (path_pattern_matches(rule->paths[i], path->text, path->length))
            return true;
    return rule->path_count == 0;
}

const struct egress_rule *egress_next_rule(const struct egress *egress, const struct destination *destination,
                                           const struct egress_rule *previous)
{
    for (size_t i = previous ? (size_t)(previous - egress->rules) + 1 : 0; i < egress->count; i++)
        if (matches_port(&egress->rules[i], destination->port) &&
            matches_host(&egress->rules[i], &destination->host))
            return &egress->rules[i];
    return NULL;
}

static const struct egress_rule *first_rule_on_any_port(const struct egress *egress, const struct host *host)
{
    for (size_t i = 0; i < egress->count; i++)
        if (matches_host(&egress->rules[i], host))
            return &egress->rules[i];
    return NULL;
}

bool egress_lists_name(const struct egress *egress, const struct host *host)
{
    return first_rule_on_any_port(egress, host) != NULL;
}

bool egress_rule_inspects(const struct egress_rule *rule)
{
    return rule->method_count > 0 || rule->path_count > 0 || rule->secret_count > 0;
}

const struct egress_rule *egress_decide(const struct egress *egress, const struct destination *destination,
                                        const char *method, const char *target)
{
    struct request_path path = path_of(target);
    for (const struct egress_rule *rule = NULL; (rule = egress_next_rule(egress, destination, rule));)
        if (matches_method(rule, method) && matches_path(rule, &path))
            return rule;
    return NULL;
}

/* The rule that came closest: one for this path, else one for this method, else the first. */
static const struct egress_rule *closest_rule(const struct egress *egress,
                                              const struct destination *destination, const char *method,
                                              const struct request_path *path)
{
    const struct egress_rule *for_method = NULL;
    for (const struct egress_rule *rule = NULL; (rule = egress_next_rule(egress, destination, rule));) {
        if (rule->path_count > 0 && matches_path(rule, path))
            return rule;
        if (!for_method && matches_method(rule, method))
            for_method = rule;
    }
    return for_method ? for_method : egress_next_rule(egress, destination, NULL);
}

struct egress_refusal egress_explain_refusal(const struct egress *egress,
                                             const struct destination *destination, const char *method,
                                             const char *target)
{
    char place[HOST_SIZE + sizeof("[]:65535")];
    bool brackets = strchr(destination->host.text, ':');
    format_string(place, sizeof(place), "%s%s%s:%u", brackets ? "[" : "", destination->host.text,
                  brackets ? "]" : "", destination->port);

    struct egress_refusal refusal = {.rule = "egress"};
    struct request_path path = path_of(method ? target : "");
    const struct egress_rule *rule = method ? closest_rule(egress, destination, method, &path) : NULL;
    if (!rule) {
        rule = first_rule_on_any_port(egress, &destination->host);
        if (rule)
            format_string(refusal.rule, sizeof(refusal.rule), "egress[%zu].ports", rule->number);
        format_string(refusal.cause, sizeof(refusal.cause), "%s is not an allowed destination", place);
        return refusal;
    }

    bool by_method = !matches_method(rule, method);
    format_string(refusal.rule, sizeof(refusal.rule), "egress[%zu].%s", rule->number,
                  by_method ? "methods" : "paths");
    char start[sizeof(struct excerpt)];
    format_string(start, sizeof(start), "%.*s", (int)MIN(path.length, sizeof(start)), path.text);
    if (by_method)
        format_string(refusal.cause, sizeof(refusal.cause), "%.20s is not an allowed method on %s", method,
                      place);
    else if (path.ambiguous)
        format_string(refusal.cause, sizeof(refusal.cause), "the path %s on %s has a dot segment or a #",
                      excerpt_of(start).text, place);
    else
        format_string(refusal.cause, sizeof(refusal.cause), "%s is not an allowed path on %s",
                      excerpt_of(start).text, place);
    return refusal;
}

bool is_settable_header(const char *name)
{
    /* Accept-Encoding and the WebSocket extensions decide whether a reply can be scrubbed. */
    static const char *const reserved[] = {
        "accept-encoding",
        "connection",
        "content-length",
        "expect",
        "host",
        "http2-settings",
        "keep-alive",
        "proxy-authenticate",
        "proxy-authorization",
        "proxy-connection",
        "sec-websocket-extensions",
        "te",
        "trailer",
        "transfer-encoding",
        "upgrade",
    };
    for (const char *letter = name; *letter; letter++)
        if (!isalnum((uint8_t)*letter) && !strchr("!#$%&'*+-.^_`|~", *letter))
            return false;
    for (size_t i = 0; i < COUNT_OF(reserved); i++)
        if (strcasecmp(name, reserved[i]) == 0)
            return false;
    return *name && strlen(name) < HEADER_NAME_SIZE;
}
