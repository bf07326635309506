#include "policy/narrowing.h"

#include "policy/letters.h"
#include "policy/mistake.h"

#define ALL_TRAFFIC "0.0.0.0/0"

void narrowing_free(struct narrowing *narrowing)
{
    for (size_t i = 0; i < narrowing->header_rule_count; i++)
        json_decref(narrowing->header_rules[i].headers);
    free(narrowing->header_rules);
    free(narrowing->allowed_names);
    free(narrowing->allowed_ranges);
    free(narrowing->denied_ranges);
    *narrowing = (struct narrowing){0};
}

static int out_of_memory(struct error *err)
{
    return fail(err, -ENOMEM, "read the network settings");
}

/* Clients send null for what they leave out. */
static json_t *member(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

static const char *plain_text(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) && !has_control_character(text) ? text : NULL;
}

static int check_object(const json_t *object, const char *path, const char *const *fields, size_t count,
                        struct error *err)
{
    if (object && !json_is_object(object))
        return refuse(err, -EINVAL, "%s must be an object", path);
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)object, name, value) {
        size_t i = 0;
        while (i < count && !string_equal(name, fields[i]))
            i++;
        if (i == count)
            return refuse(err, -EINVAL, "%s: unknown field %s; %s", path, excerpt_of(name).text,
                          advise_choice(name, fields, count).text);
    }
    return 0;
}

static int check_list(const json_t *list, const char *path, struct error *err)
{
    bool sound = !list || json_is_array(list);
    for (size_t i = 0; sound && i < json_array_size(list); i++)
        sound = plain_text(json_array_get(list, i));
    if (!sound)
        return refuse(err, -EINVAL, "%s must be a list of strings without control characters", path);
    if (json_array_size(list) > NARROWING_LIST_MAX)
        return refuse(err, -EINVAL, "%s has more than %d items", path, NARROWING_LIST_MAX);
    return 0;
}

static bool is_all_traffic(const struct address_range *range)
{
    return string_equal(address_range_format(range).text, ALL_TRAFFIC);
}

static int read_denied(const json_t *list, struct narrowing *narrowing, struct error *err)
{
    int r = check_list(list, "network.denyOut", err);
    if (r < 0 || json_array_size(list) == 0)
        return r;
    narrowing->denied_ranges = calloc(json_array_size(list), sizeof(*narrowing->denied_ranges));
    if (!narrowing->denied_ranges)
        return out_of_memory(err);

    for (size_t i = 0; i < json_array_size(list); i++) {
        struct address_range range;
        r = address_range_parse(json_string_value(json_array_get(list, i)), &range, err);
        if (r < 0)
            return fail_within(err, r, "network.denyOut");
        if (is_all_traffic(&range))
            narrowing->denies_all = true;
        else
            narrowing->denied_ranges[narrowing->denied_range_count++] = range;
    }
    return 0;
}

static bool starts_with_address(const char *text)
{
    struct host host;
    return host_parse(text, strcspn(text, "/"), &host) >= 0 && host.is_address;
}

/* Comes after all that denies, which it may undo. */
static int read_allowed(const json_t *list, struct narrowing *narrowing, struct error *err)
{
    int r = check_list(list, "network.allowOut", err);
    if (r < 0 || json_array_size(list) == 0)
        return r;
    narrowing->allowed_names = calloc(json_array_size(list), sizeof(*narrowing->allowed_names));
    narrowing->allowed_ranges = calloc(json_array_size(list), sizeof(*narrowing->allowed_ranges));
    if (!narrowing->allowed_names || !narrowing->allowed_ranges)
        return out_of_memory(err);

    bool allows_all = false;
    for (size_t i = 0; i < json_array_size(list) && r >= 0; i++) {
        const char *text = json_string_value(json_array_get(list, i));
        struct address_range range = {0};
        if (!starts_with_address(text))
            r = host_pattern_parse(text, &narrowing->allowed_names[narrowing->allowed_name_count++], err);
        else if ((r = address_range_parse(text, &range, err)) >= 0 && is_all_traffic(&range))
            allows_all = true;
        else
            narrowing->allowed_ranges[narrowing->allowed_range_count++] = range;
    }
    if (r < 0)
        return fail_within(err, r, "network.allowOut");
    if (narrowing->allowed_name_count > 0 && !narrowing->denies_all)
        return refuse(err, -EINVAL,
                      "network.allowOut names a host, but nothing else is denied; add " ALL_TRAFFIC
                      " (ALL_TRAFFIC) to denyOut");
    if (allows_all) {
        narrowing->denies_all = false;
        narrowing->denied_range_count = 0;
    }
    return 0;
}

/* A value may be a credential, so no message repeats it. */
static int check_references(const char *value, struct error *err)
{
    for (const char *reference = value; (reference = strstr(reference, "${e2b.")); reference++) {
        if (after_prefix(reference, "${e2b.identity"))
            return refuse(err, -ENOSYS,
                          "identity tokens are not supported; use " SECRET_REFERENCE_PREFIX "NAME}");
        const char *start = after_prefix(reference, SECRET_REFERENCE_PREFIX);
        size_t length = start ? strcspn(start, "}") : 0;
        char name[NAME_SIZE] = "";
        if (start && start[length] && length < sizeof(name))
            memcpy(name, start, length);
        lower_case(name);
        if (!is_valid_name(name))
            return refuse(err, -EINVAL, "a reference is malformed; write " SECRET_REFERENCE_PREFIX "NAME}");
    }
    return 0;
}

static int add_header(json_t *headers, const char *name, const json_t *value, struct error *err)
{
    if (!is_settable_header(name))
        return refuse(err, -EINVAL, "%s is not a header that can be set", excerpt_of(name).text);
    const char *text = plain_text(value);
    if (!text || strlen(text) > NARROWING_VALUE_LENGTH_MAX)
        return refuse(err, -EINVAL, "%s needs a string of at most %d bytes, without control characters", name,
                      NARROWING_VALUE_LENGTH_MAX);
    int r = check_references(text, err);
    if (r < 0)
        return fail_within(err, r, "%s", name);

    char lower[HEADER_NAME_SIZE];
    copy_string(lower, sizeof(lower), name);
    lower_case(lower);
    if (json_object_set_new(headers, lower, json_copy((json_t *)value)) < 0)
        return out_of_memory(err);
    if (json_object_size(headers) > NARROWING_HEADERS_MAX)
        return refuse(err, -EINVAL, "more than %d headers", NARROWING_HEADERS_MAX);
    return 0;
}

static int read_transforms(const json_t *list, json_t *headers, struct error *err)
{
    if (!json_is_array(list) || json_array_size(list) > NARROWING_HEADERS_MAX)
        return refuse(err, -EINVAL, "must be a list of at most %d rules", NARROWING_HEADERS_MAX);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *rule = json_array_get(list, i);
        const json_t *transform = member(rule, "transform");
        json_t *wanted = member(transform, "headers");
        int r = check_object(rule, "a rule", (const char *[]){"transform"}, 1, err);
        if (r < 0 || (r = check_object(transform, "transform", (const char *[]){"headers"}, 1, err)) < 0)
            return r;
        if (wanted && !json_is_object(wanted))
            return refuse(err, -EINVAL, "transform.headers must be an object");

        const char *name;
        json_t *value;
        json_object_foreach (wanted, name, value) {
            r = add_header(headers, name, value, err);
            if (r < 0)
                return r;
        }
    }
    return 0;
}

static int read_header_rules(json_t *rules, struct narrowing *narrowing, struct error *err)
{
    if (rules && (!json_is_object(rules) || json_object_size(rules) > NARROWING_HOSTS_MAX))
        return refuse(err, -EINVAL, "network.rules must be an object of at most %d hosts",
                      NARROWING_HOSTS_MAX);
    if (json_object_size(rules) == 0)
        return 0;
    narrowing->header_rules = calloc(json_object_size(rules), sizeof(*narrowing->header_rules));
    if (!narrowing->header_rules)
        return out_of_memory(err);

    const char *host;
    json_t *list;
    json_object_foreach (rules, host, list) {
        struct header_rule *rule = &narrowing->header_rules[narrowing->header_rule_count++];
        if (starts_with_address(host) || string_equal(host, "*"))
            return refuse(err, -EINVAL, "network.rules: headers go only to a named host, not to %s",
                          excerpt_of(host).text);
        int r = host_pattern_parse(host, &rule->host, err);
        if (r < 0)
            return fail_within(err, r, "network.rules");
        for (const struct header_rule *earlier = narrowing->header_rules; earlier < rule; earlier++)
            if (string_equal(earlier->host.text, rule->host.text))
                return refuse(err, -EINVAL, "network.rules names %s twice", rule->host.text);
        rule->headers = json_object();
        r = rule->headers ? read_transforms(list, rule->headers, err) : out_of_memory(err);
        if (r < 0)
            return fail_within(err, r, "network.rules: %s", rule->host.text);
    }
    return 0;
}

int narrowing_parse(const json_t *network, struct narrowing *ret_narrowing, struct error *err)
{
    static const char *const fields[] = {"allowOut", "denyOut", "rules", "allow_internet_access"};
    int r = check_object(network, "network", fields, COUNT_OF(fields), err);
    if (r < 0)
        return r;
    if (network && json_dumpb(network, NULL, 0, JSON_COMPACT) > NARROWING_SIZE_MAX)
        return refuse(err, -EINVAL, "network is larger than %d KiB", NARROWING_SIZE_MAX / 1024);
    const json_t *internet = member(network, "allow_internet_access");
    if (internet && !json_is_boolean(internet))
        return refuse(err, -EINVAL, "allow_internet_access must be true or false");

    autofree_narrowing struct narrowing narrowing = {.denies_all = json_is_false(internet)};
    if ((r = read_denied(member(network, "denyOut"), &narrowing, err)) < 0 ||
        (r = read_allowed(member(network, "allowOut"), &narrowing, err)) < 0 ||
        (r = read_header_rules(member(network, "rules"), &narrowing, err)) < 0)
        return r;
    *ret_narrowing = narrowing;
    narrowing = (struct narrowing){0};
    return 0;
}

static int check_name(const struct egress *egress, const struct host_pattern *name, const char *path,
                      struct error *err)
{
    for (size_t i = 0; i < egress->count; i++)
        if (host_pattern_covers(&egress->rules[i].host, name) ||
            host_pattern_covers(name, &egress->rules[i].host))
            return 0;
    return refuse(err, -EPERM, "%s names %s, which is not an allowed host", path, name->text);
}

static bool rule_reaches(const struct egress_rule *rule, const struct address_range *range)
{
    for (size_t i = 0; i < rule->address_count; i++)
        if (address_ranges_overlap(&rule->addresses[i], range))
            return true;
    return string_equal(rule->host.text, "*") && address_range_may_be_public(range);
}

static int check_range(const struct egress *egress, const struct address_range *range, struct error *err)
{
    for (size_t i = 0; i < egress->count; i++)
        if (rule_reaches(&egress->rules[i], range))
            return 0;
    return refuse(err, -EPERM, "network.allowOut names %s, which is not among the allowed addresses",
                  address_range_format(range).text);
}

int narrowing_check(const struct narrowing *narrowing, const struct egress *egress, struct error *err)
{
    int r = 0;
    for (size_t i = 0; i < narrowing->allowed_name_count && r >= 0; i++)
        r = check_name(egress, &narrowing->allowed_names[i], "network.allowOut", err);
    for (size_t i = 0; i < narrowing->allowed_range_count && r >= 0; i++)
        r = check_range(egress, &narrowing->allowed_ranges[i], err);
    for (size_t i = 0; i < narrowing->header_rule_count && r >= 0; i++)
        r = check_name(egress, &narrowing->header_rules[i].host, "network.rules", err);
    return r;
}

static bool allows_name(const struct narrowing *narrowing, const struct host *host)
{
    for (size_t i = 0; i < narrowing->allowed_name_count; i++)
        if (host_pattern_matches(&narrowing->allowed_names[i], host))
            return true;
    return false;
}

static bool any_contains(const struct address_range *ranges, size_t count, const struct address *address)
{
    for (size_t i = 0; i < count; i++)
        if (address_range_contains(&ranges[i], address))
            return true;
    return false;
}

bool narrowing_allows(const struct narrowing *narrowing, const struct host *host,
                      const struct address *address)
{
    if (allows_name(narrowing, host))
        return true;
    if (!address)
        return !narrowing->denies_all || narrowing->allowed_range_count > 0;
    if (any_contains(narrowing->allowed_ranges, narrowing->allowed_range_count, address))
        return true;
    return !narrowing->denies_all &&
           !any_contains(narrowing->denied_ranges, narrowing->denied_range_count, address);
}

bool narrowing_needs_address(const struct narrowing *narrowing, const struct host *host)
{
    size_t exceptions =
        narrowing->denies_all ? narrowing->allowed_range_count : narrowing->denied_range_count;
    return exceptions > 0 && !allows_name(narrowing, host);
}

const json_t *narrowing_headers(const struct narrowing *narrowing, const struct host *host)
{
    const struct header_rule *best = NULL;
    for (size_t i = 0; i < narrowing->header_rule_count; i++) {
        const struct header_rule *rule = &narrowing->header_rules[i];
        if (host_pattern_matches(&rule->host, host) &&
            (!best || host_pattern_covers(&best->host, &rule->host)))
            best = rule;
    }
    return best ? best->headers : NULL;
}
