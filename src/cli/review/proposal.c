#include "cli/review/proposal.h"

#include <stdarg.h>

#include "policy/path_pattern.h"

enum {
    RULES_MAX = 50, /* more would not be read */
    NOTES_MAX = 20,
};

struct proposal proposal_begin(const struct egress *egress)
{
    return (struct proposal){
        .egress = egress, .first = json_array(), .last = json_array(), .notes = json_object()};
}

void proposal_free(struct proposal *proposal)
{
    json_decref(proposal->first);
    json_decref(proposal->last);
    json_decref(proposal->notes);
}

void proposal_note(struct proposal *proposal, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    autojson json_t *note = json_vsprintf(format, arguments);
    va_end(arguments);
    const char *text = json_object_size(proposal->notes) < NOTES_MAX
                           ? json_string_value(note)
                           : "further notes are left out; `berm sandbox logs ID` has every denial";
    proposal->failed |= json_object_set_new(proposal->notes, text, json_null()) < 0;
}

static bool list_has(const json_t *list, const json_t *item)
{
    for (size_t i = 0; i < json_array_size(list); i++)
        if (json_equal(json_array_get(list, i), item))
            return true;
    return false;
}

static bool list_includes(const json_t *list, const json_t *part)
{
    for (size_t i = 0; i < json_array_size(part); i++)
        if (!list_has(list, json_array_get(part, i)))
            return false;
    return true;
}

/* Two rules that differ in one list allow the same as one rule with both lists. */
static bool merge_into(struct proposal *proposal, json_t *known, json_t *rule)
{
    const char *field, *differing = NULL;
    json_t *value;
    size_t differences = 0;
    bool included = true;
    json_object_foreach (rule, field, value) {
        const json_t *theirs = json_object_get(known, field);
        if (json_equal(theirs, value))
            continue;
        if (!json_is_array(theirs))
            return false;
        differing = field;
        differences++;
        included &= list_includes(theirs, value);
    }
    if (json_object_size(known) != json_object_size(rule))
        return false;
    if (included)
        return true;
    json_t *list = json_object_get(known, differing), *more = json_object_get(rule, differing);
    if (differences > 1 || json_array_size(list) + json_array_size(more) > EGRESS_LIST_MAX)
        return false;
    for (size_t i = 0; i < json_array_size(more); i++)
        if (!list_has(list, json_array_get(more, i)))
            proposal->failed |= json_array_append(list, json_array_get(more, i)) < 0;
    return true;
}

static bool parses(const json_t *rule)
{
    struct error err;
    autofree_policy struct policy policy = {0};
    autofree_buffer struct buffer text = {0};
    buffer_append_string(&text, "version: 1\negress:\n- ");
    append_json(&text, rule);
    return !text.failed && policy_parse("", text.data, text.length, &policy, &err) >= 0;
}

static bool add_rule(struct proposal *proposal, json_t *rules, const struct wish *wish, json_t *addresses,
                     json_t *methods, json_t *paths)
{
    const struct host *host = &wish->destination.host;
    autojson json_t *rule =
        json_pack("{ss* s[i] sO* sO* sO*}", "host", host->is_address ? NULL : host->text, "ports",
                  wish->destination.port, "addresses", addresses, "methods", methods, "paths", paths);
    if (!parses(rule)) {
        proposal_note(proposal,
                      "left out a request to %s, since no rule can name its method or its exact path",
                      host->text);
        return false;
    }
    for (size_t i = 0; i < json_array_size(rules); i++)
        if (merge_into(proposal, json_array_get(rules, i), rule))
            return true;
    if (json_array_size(proposal->first) + json_array_size(proposal->last) == RULES_MAX) {
        proposal_note(proposal, "stopped at %d rules", RULES_MAX);
        return false;
    }
    proposal->failed |= json_array_append(rules, rule) < 0;
    return true;
}

/* Appends to a list that is NULL while it is empty. */
static void append_text(struct proposal *proposal, json_t **list, const char *text)
{
    if (!*list)
        *list = json_array();
    proposal->failed |= json_array_append_new(*list, json_string(text)) < 0;
}

static bool all_public(const struct wish *wish)
{
    for (size_t i = 0; i < wish->address_count; i++)
        if (!address_is_public(&wish->addresses[i]))
            return false;
    return true;
}

static json_t *addresses_of(struct proposal *proposal, const struct wish *wish)
{
    json_t *list = NULL;
    for (size_t i = 0; i < wish->address_count; i++)
        append_text(proposal, &list, address_format(&wish->addresses[i]).text);
    return list;
}

static void warn_of_inner_addresses(struct proposal *proposal, const struct wish *wish)
{
    for (size_t i = 0; i < wish->address_count; i++)
        if (!address_is_public(&wish->addresses[i]))
            proposal_note(proposal,
                          "%s is not a public address; allow it only if you know what listens there",
                          address_format(&wish->addresses[i]).text);
}

/* The rule that decides also sets the addresses, so only one before it can add any. */
static void grant_addresses(struct proposal *proposal, const struct wish *wish,
                            const struct egress_rule *rule)
{
    /* A rule without addresses refuses a public one only if it is the machine's own. */
    bool own = !wish->downloads;
    for (size_t i = 0; i < wish->address_count; i++)
        if (egress_rule_permits_address(rule, &wish->addresses[i], own))
            return;
    if (rule->secret_count > 0 || rule != egress_next_rule(proposal->egress, &wish->destination, NULL)) {
        proposal_note(
            proposal, "%s leads to %s. If that is right, add it to the addresses of egress[%zu], on line %zu",
            wish->destination.host.text, address_format(wish->addresses).text, rule->number, rule->line);
        return;
    }
    autojson json_t *addresses = addresses_of(proposal, wish), *methods = NULL, *paths = NULL;
    for (size_t i = 0; i < rule->method_count; i++)
        append_text(proposal, &methods, rule->methods[i]);
    for (size_t i = 0; i < rule->path_count; i++)
        append_text(proposal, &paths, rule->paths[i]);
    if (add_rule(proposal, proposal->first, wish, addresses, methods, paths))
        warn_of_inner_addresses(proposal, wish);
}

/* A name that the policy already leads to listed addresses keeps to those. */
static json_t *addresses_in_policy(struct proposal *proposal, const struct host *host)
{
    json_t *list = NULL;
    const struct egress_rule *rule = proposal->egress->rules;
    size_t i = 0;
    while (i < proposal->egress->count && !host_pattern_matches(&rule[i].host, host))
        i++;
    for (size_t j = 0; i < proposal->egress->count && j < rule[i].address_count; j++)
        append_text(proposal, &list, address_range_format(&rule[i].addresses[j]).text);
    return list;
}

static void grant_destination(struct proposal *proposal, const struct wish *wish)
{
    const struct host *host = &wish->destination.host;
    autojson json_t *addresses = NULL, *methods = NULL, *paths = NULL;
    if (host->is_address || !all_public(wish))
        addresses = addresses_of(proposal, wish);
    else if (wish->address_count == 0)
        addresses = addresses_in_policy(proposal, host);

    if (wish->method)
        append_text(proposal, &methods, wish->method);
    if (wish->downloads)
        append_text(proposal, &methods, "HEAD");
    else if (wish->method)
        append_text(proposal, &paths, wish->path);
    if (add_rule(proposal, proposal->last, wish, addresses, methods, paths))
        warn_of_inner_addresses(proposal, wish);
}

void proposal_grant(struct proposal *proposal, const struct wish *wish)
{
    struct wish known = *wish;
    const struct destination *destination = &wish->destination;
    if (destination->host.is_address && wish->address_count == 0) {
        known.addresses = &destination->host.address;
        known.address_count = 1;
    }
    const struct egress_rule *rule =
        wish->method ? egress_decide(proposal->egress, destination, wish->method, wish->path)
                     : egress_next_rule(proposal->egress, destination, NULL);
    /* A star would become a wildcard, and a path of the greatest length was recorded only in part. */
    bool exact = !wish->method || wish->downloads ||
                 (!strchr(wish->path, '*') && strlen(wish->path) < PATH_PATTERN_LENGTH_MAX);
    if (rule && wish->address_count > 0)
        grant_addresses(proposal, &known, rule);
    else if (!rule && exact)
        grant_destination(proposal, &known);
    else if (!rule)
        proposal_note(proposal,
                      "left out a request to %s, since no rule can name its method or its exact path",
                      destination->host.text);
}

/* Others, such as a missing secret or the sandbox's own network settings, are not for a new rule to lift. */
static bool is_lack_of_a_rule(const char *rule)
{
    return rule && after_prefix(rule, "egress") && !strstr(rule, ".secrets");
}

static void grant_denial(struct proposal *proposal, const json_t *detail, json_t *lookups)
{
    const char *host = json_string_member(detail, "host"),
               *address_text = json_string_member(detail, "address");
    const char *rule = json_string_member(json_object_get(detail, "reason"), "rule");
    json_int_t port = json_integer_value(json_object_get(detail, "port"));
    struct address address;
    struct wish wish = {.destination.port = (uint16_t)port,
                        .path = json_string_member(detail, "path"),
                        .addresses = &address};
    wish.method = wish.path ? json_string_member(detail, "method") : NULL;
    wish.address_count = address_text && address_parse(address_text, &address) >= 0;
    if (!host || host_parse(host, strlen(host), &wish.destination.host) < 0 || port < 0 || port > UINT16_MAX)
        return;

    host = wish.destination.host.text;
    if (port != 0 || !json_object_get(lookups, host))
        proposal->failed |= json_object_set_new(lookups, host, json_boolean(port == 0)) < 0;
    if (!is_lack_of_a_rule(rule))
        proposal_note(proposal, "left out %s, which was refused by %s and not for lack of a rule", host,
                      rule ? rule : "berm");
    else if (port != 0)
        proposal_grant(proposal, &wish);
}

void proposal_grant_denials(struct proposal *proposal, const json_t *events)
{
    autojson json_t *lookups = json_object(); /* each host, and whether it was only looked up */
    for (size_t i = 0; i < json_array_size(events); i++) {
        const json_t *event = json_array_get(events, i), *detail = json_object_get(event, "detail");
        const char *type = json_string_member(event, "type");
        if (type && string_equal(type, "egress.denied"))
            grant_denial(proposal, detail, lookups);
        else if (type && string_equal(type, "egress.unrecorded") &&
                 json_integer_value(json_object_get(detail, "denied")) > 0)
            proposal_note(proposal, "some denials came too fast to be recorded");
    }
    const char *name;
    json_t *only_looked_up;
    json_object_foreach (lookups, name, only_looked_up)
        if (json_is_true(only_looked_up))
            proposal_note(proposal, "left out %s, which was looked up but never connected to", name);
}
