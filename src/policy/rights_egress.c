/* The two policies' rules divide hosts, then ports, then methods, then paths into classes whose members they
 * treat alike. One member of each class is judged by both. */
#include <sys/param.h>

#include "policy/overlap.h"
#include "policy/path_pattern.h"
#include "policy/rights_findings.h"

enum {
    MINE,
    THEIRS,
    SIDES,
    STEPS_MAX = 300 * 1000 * 1000, /* a few seconds */
    PORT_END = UINT16_MAX + 1,
};

/* How "*" treats an address that is dialled directly. */
enum standing {
    PUBLIC,
    OWN,     /* public, so it matches; but the machine's own, so it is refused */
    SPECIAL, /* it does not match */
};

struct rule_list {
    const struct egress_rule *items[EGRESS_RULES_MAX];
    size_t count;
};

struct search {
    const struct egress *egress[SIDES];
    struct rule_list for_host[SIDES], for_port[SIDES], for_method[SIDES];
    enum standing standing;
    struct finding at; /* the class being judged */
    struct buffer findings;
    json_t *paths; /* keeps the findings' paths, as its keys */
    int64_t budget;
};

static void found(struct search *search, enum finding_kind kind, size_t index)
{
    search->at.kind = kind;
    search->at.index = index;
    if (search->budget >= 0)
        search->budget -= (int64_t)findings_add(&search->findings, &search->at);
}

static bool reaches(const struct search *search, const struct egress_rule *rule)
{
    return rule && !(search->standing == OWN && rule->host.text[0]);
}

/* Listing even a public range is a gain over listing none, since it admits the machine's own addresses. */
static void compare_addresses(struct search *search)
{
    static const struct address_range all[] = {{{{[10] = 0xff, 0xff}}, 96}, {{{0}}, 0}};
    const struct egress_rule *mine = search->at.rule, *theirs = search->at.other;
    if (search->at.host.range)
        return;
    search->budget -= (int64_t)(mine->address_count * theirs->address_count);
    for (size_t i = 0; i < mine->address_count; i++)
        if (!address_ranges_cover(theirs->addresses, theirs->address_count, &mine->addresses[i]))
            found(search, FOUND_ADDRESS, i);
    for (size_t i = 0; i < COUNT_OF(all) && mine->address_count == 0 && theirs->address_count > 0; i++)
        if (!address_ranges_cover(theirs->addresses, theirs->address_count, &all[i]))
            found(search, FOUND_ADDRESS, 0);
}

static const struct secret_binding *secret_in(const struct egress_rule *rule, const char *header)
{
    for (size_t i = 0; rule && i < rule->secret_count; i++)
        if (string_equal(rule->secrets[i].header, header))
            return &rule->secrets[i];
    return NULL;
}

static bool same_secret(const struct secret_binding *a, const struct secret_binding *b)
{
    return b && string_equal(a->name, b->name) && string_equal(a->format, b->format) &&
           string_equal(a->basic_user, b->basic_user);
}

static bool is_inspected(const struct rule_list *for_port)
{
    return for_port->count > 0 && egress_rule_inspects(for_port->items[0]);
}

/* The gateway does so on every path of a host and port that has a secret on any. */
static bool drops_guests_credentials(const struct rule_list *for_port)
{
    for (size_t i = 0; i < for_port->count; i++)
        if (for_port->items[i]->secret_count > 0)
            return is_inspected(for_port);
    return false;
}

static void compare_credentials(struct search *search)
{
    const struct egress_rule *theirs = search->at.other;
    bool told = false;
    for (size_t i = 0; i < theirs->secret_count; i++) {
        if (!secret_in(search->at.rule, theirs->secrets[i].header)) {
            found(search, FOUND_WITHOUT_SECRET, i);
            told = true;
        }
    }
    if (!told && drops_guests_credentials(&search->for_port[THEIRS]) &&
        !drops_guests_credentials(&search->for_port[MINE]))
        found(search, FOUND_OWN_CREDENTIALS, 0);
}

static const struct egress_rule *decide(struct search *search, int side, const char *path)
{
    const struct rule_list *rules = &search->for_method[side];
    bool ambiguous = path_has_dot_segment(path, strlen(path));
    for (size_t i = 0; i < rules->count; i++) {
        const struct egress_rule *rule = rules->items[i];
        bool matches = rule->path_count == 0;
        search->budget -= 1 + (int64_t)rule->path_count;
        for (size_t j = 0; j < rule->path_count && !matches && !ambiguous; j++)
            matches = path_pattern_covers(rule->paths[j], path);
        if (matches)
            return reaches(search, rule) ? rule : NULL;
    }
    return NULL;
}

static void judge_request(struct search *search, const char *path)
{
    const struct egress_rule *mine = search->at.rule = decide(search, MINE, path);
    const struct egress_rule *theirs = search->at.other = decide(search, THEIRS, path);
    if (!mine)
        return;
    search->at.path = json_object_set_new(search->paths, path, json_null()) == 0
                          ? json_object_iter_key(json_object_iter_at(search->paths, path))
                          : NULL;
    if (!search->at.path) {
        search->budget = -1;
        return;
    }
    if (theirs) {
        compare_addresses(search);
        compare_credentials(search);
    } else {
        found(search, FOUND_REQUEST, 0);
    }
    for (size_t i = 0; i < mine->secret_count; i++)
        if (!same_secret(&mine->secrets[i], secret_in(theirs, mine->secrets[i].header)))
            found(search, FOUND_SECRET, i);
}

/* Adds the pattern, and its intersection with each of the other policy's. */
static bool add_path_classes(struct search *search, const char *pattern, json_t *classes)
{
    bool complete = json_object_set_new(classes, pattern, json_null()) == 0;
    const struct rule_list *theirs = &search->for_method[THEIRS];
    for (size_t i = 0; i < theirs->count; i++)
        for (size_t j = 0; j < theirs->items[i]->path_count && complete; j++)
            complete = path_patterns_intersect(pattern, theirs->items[i]->paths[j], classes, &search->budget);
    return complete;
}

/* If my rule decides a path by one pattern and theirs by another, the path is in their intersection. The text
 * of that part of the intersection is decided by the same two rules, since an earlier pattern that matched it
 * would match the path too. "*" stands for the paths that no pattern matches, those with dot segments
 * included. */
static void divide_paths(struct search *search)
{
    autojson json_t *classes = json_object();
    bool complete = true;
    const struct rule_list *mine = &search->for_method[MINE];
    for (size_t i = 0; i < mine->count; i++)
        for (size_t j = 0; j < MAX(mine->items[i]->path_count, 1) && complete; j++)
            complete = add_path_classes(
                search, mine->items[i]->path_count > 0 ? mine->items[i]->paths[j] : "*", classes);
    if (!complete)
        search->budget = -1;
    for (void *next = json_object_iter(classes); next && search->budget >= 0;
         next = json_object_iter_next(classes, next))
        judge_request(search, json_object_iter_key(next));
}

static bool lists_method(const struct egress_rule *rule, const char *method)
{
    for (size_t i = 0; method && i < rule->method_count; i++)
        if (string_equal(rule->methods[i], method))
            return true;
    return false;
}

/* NULL stands for the methods that no rule lists. */
static void judge_method(struct search *search, const char *method)
{
    search->at.method = method;
    for (int side = 0; side < SIDES; side++) {
        struct rule_list *kept = &search->for_method[side];
        kept->count = 0;
        for (size_t i = 0; i < search->for_port[side].count; i++) {
            const struct egress_rule *rule = search->for_port[side].items[i];
            if (rule->method_count == 0 || lists_method(rule, method))
                kept->items[kept->count++] = rule;
        }
    }
    divide_paths(search);
}

/* Whether `key` is new to the set. Without memory it always is, which only repeats work. */
static bool is_first(json_t *seen, const char *key)
{
    bool first = !json_object_get(seen, key);
    (void)json_object_set_new(seen, key, json_null());
    return first;
}

static void divide_methods(struct search *search)
{
    autojson json_t *seen = json_object();
    judge_method(search, NULL);
    for (int side = 0; side < SIDES; side++) {
        for (size_t i = 0; i < search->for_port[side].count; i++) {
            const struct egress_rule *rule = search->for_port[side].items[i];
            for (size_t j = 0; j < rule->method_count; j++)
                if (is_first(seen, rule->methods[j]))
                    judge_method(search, rule->methods[j]);
        }
    }
}

static bool same_strings(char *const *a, size_t a_count, char *const *b, size_t b_count)
{
    for (size_t i = 0; a_count == b_count && i < a_count; i++)
        if (!string_equal(a[i], b[i]))
            return false;
    return a_count == b_count;
}

static bool same_effect(const struct egress_rule *a, const struct egress_rule *b)
{
    for (size_t i = 0; i < a->secret_count; i++)
        if (!same_secret(&a->secrets[i], secret_in(b, a->secrets[i].header)))
            return false;
    return a->secret_count == b->secret_count && a->address_count == b->address_count &&
           (a->address_count == 0 ||
            memcmp(a->addresses, b->addresses, a->address_count * sizeof(*a->addresses)) == 0) &&
           same_strings(a->methods, a->method_count, b->methods, b->method_count) &&
           same_strings(a->paths, a->path_count, b->paths, b->path_count);
}

/* Most of a policy is untouched by a change, and costs nothing then, however intricate it is. */
static bool is_unchanged(const struct rule_list *mine, const struct rule_list *theirs)
{
    for (size_t i = 0; mine->count == theirs->count && i < mine->count; i++)
        if (!same_effect(mine->items[i], theirs->items[i]))
            return false;
    return mine->count == theirs->count;
}

static void judge_connection(struct search *search)
{
    const struct rule_list *mine = &search->for_port[MINE], *theirs = &search->for_port[THEIRS];
    if (mine->count == 0 || is_unchanged(mine, theirs))
        return;
    if (is_inspected(mine)) {
        divide_methods(search);
        return;
    }
    search->at.rule = mine->items[0];
    search->at.other = theirs->count > 0 ? theirs->items[0] : NULL;
    search->at.method = NULL;
    search->at.path = "*";
    if (!reaches(search, search->at.rule))
        return;
    if (is_inspected(theirs) || !reaches(search, search->at.other))
        found(search, FOUND_CONNECTION, 0);
    else
        compare_addresses(search);
}

/* Keeps the rules for `port`, and returns the next port at which they may be others. */
static unsigned select_port(struct search *search, unsigned port)
{
    unsigned end = PORT_END;
    for (int side = 0; side < SIDES; side++) {
        struct rule_list *kept = &search->for_port[side];
        kept->count = 0;
        for (size_t i = 0; i < search->for_host[side].count; i++) {
            const struct egress_rule *rule = search->for_host[side].items[i];
            bool matches = false;
            search->budget -= (int64_t)rule->port_count;
            for (const struct port_range *range = rule->ports; range < rule->ports + rule->port_count;
                 range++) {
                matches |= range->first <= port && port <= range->last;
                if (port <= range->last)
                    end = MIN(end, port < range->first ? range->first : range->last + 1U);
            }
            if (matches)
                kept->items[kept->count++] = rule;
        }
    }
    return end;
}

static bool matches_class(const struct search *search, const struct egress_rule *rule)
{
    const struct host_class *host = &search->at.host;
    if (host->pattern)
        return host_pattern_covers(&rule->host, host->pattern);
    if (rule->host.text[0])
        return string_equal(rule->host.text, "*") && search->standing != SPECIAL;
    for (size_t i = 0; i < rule->address_count; i++)
        if (address_range_covers(&rule->addresses[i], host->range))
            return true;
    return false;
}

/* The class is what a pattern or range matches and no narrower one does. */
static void judge_host(struct search *search, struct host_class host, enum standing standing)
{
    search->at.host = host;
    search->standing = standing;
    for (int side = 0; side < SIDES; side++) {
        struct rule_list *kept = &search->for_host[side];
        kept->count = 0;
        for (size_t i = 0; i < search->egress[side]->count; i++)
            if (matches_class(search, &search->egress[side]->rules[i]))
                kept->items[kept->count++] = &search->egress[side]->rules[i];
    }
    for (unsigned port = 1, end; port < PORT_END && search->budget >= 0; port = end) {
        end = select_port(search, port);
        search->at.ports = (struct port_range){(uint16_t)port, (uint16_t)(end - 1)};
        judge_connection(search);
    }
}

static bool narrower_ranges_fill(struct search *search, const struct address_range *range)
{
    autofree_buffer struct buffer narrower = {0};
    for (int side = 0; side < SIDES; side++) {
        for (size_t i = 0; i < search->egress[side]->count; i++) {
            const struct egress_rule *rule = &search->egress[side]->rules[i];
            search->budget -= 4 * (int64_t)rule->address_count;
            for (size_t j = 0; !rule->host.text[0] && j < rule->address_count; j++)
                if (rule->addresses[j].prefix_length > range->prefix_length &&
                    address_range_covers(range, &rule->addresses[j]))
                    buffer_append(&narrower, &rule->addresses[j], sizeof(*range));
        }
    }
    return address_ranges_cover((const struct address_range *)narrower.data, narrower.length / sizeof(*range),
                                range);
}

static void judge_hosts_of(struct search *search, const struct egress_rule *rule, json_t *seen)
{
    if (rule->host.text[0] && is_first(seen, rule->host.text))
        judge_host(search, (struct host_class){.pattern = &rule->host}, PUBLIC);
    for (size_t i = 0; !rule->host.text[0] && i < rule->address_count && search->budget >= 0; i++) {
        const struct address_range *range = &rule->addresses[i];
        if (!is_first(seen, address_range_format(range).text) || narrower_ranges_fill(search, range))
            continue;
        for (enum standing standing = address_range_may_be_public(range) ? PUBLIC : SPECIAL;
             standing <= SPECIAL; standing++)
            judge_host(search, (struct host_class){.range = range}, standing);
    }
}

void report_extra_egress(struct rights_report *report, const struct egress *mine, const struct egress *theirs)
{
    autojson json_t *seen = json_object(), *paths = json_object();
    struct search search = {.egress = {mine, theirs}, .paths = paths, .budget = STEPS_MAX};
    for (int side = 0; side < SIDES; side++)
        for (size_t i = 0; i < search.egress[side]->count && search.budget >= 0; i++)
            judge_hosts_of(&search, &search.egress[side]->rules[i], seen);
    findings_report(&search.findings, report);
    if (search.budget < 0 || search.findings.failed)
        rights_report_add(report, "egress", "possibly more: the rules are too intricate to compare in full");
    buffer_free(&search.findings);
}
