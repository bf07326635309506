#include "policy/overlap.h"
#include "policy/rights.h"
#include "policy/syscall_filter.h"
#include "support.h"

static void parse(const char *fields, struct policy *ret_policy)
{
    struct error err;
    autofree_buffer struct buffer text = {0};
    buffer_printf(&text, "{version: 1, %s}", fields);
    assert_succeeded(policy_parse("p.yaml", text.data, text.length, ret_policy, &err), &err);
}

static void assert_lines(const json_t *changes, const char *expected)
{
    autofree_buffer struct buffer lines = {0};
    assert_non_null(changes);
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        buffer_printf(&lines, "%c %s: %s\n", *json_string_member(change, "change") == 'g' ? '+' : '-',
                      json_string_member(change, "field"), json_string_member(change, "right"));
    }
    assert_string_equal(buffer_string(&lines), expected);
    assert_int_equal(rights_widen(changes), strchr(expected, '+') != NULL);
}

static void assert_diff(const char *old_fields, const char *new_fields, const char *expected)
{
    autofree_policy struct policy old = {0}, new = {0};
    parse(old_fields, &old);
    parse(new_fields, &new);
    autojson json_t *changes = rights_compare(&(struct rights){&old, NULL}, &(struct rights){&new, NULL});
    assert_lines(changes, expected);
}

static void every_field_is_compared(void **state)
{
    assert_diff("images: [a, b], root: false, syscalls: strict, "
                "limits: {cpus: 1, memory: 1GiB, disk: 1GiB, processes: 100, lifetime: 10m}",
                "images: [b, c]",

                "- images: start from the image a\n"
                "+ images: start from the image c\n"
                "+ root: become root inside\n"
                "+ syscalls: the calls that default allows and strict does not\n"
                "+ limits.cpus: more than 1, up to 2\n"
                "+ limits.memory: more than 1 GiB, up to 2 GiB\n"
                "+ limits.disk: more than 1 GiB, up to 4 GiB\n"
                "+ limits.processes: more than 100, up to 512\n"
                "+ limits.lifetime: more than 10m, up to 1h\n");
    assert_diff("", "root: false, limits: {memory: 1024MiB}",
                "- root: become root inside\n- limits.memory: more than 1 GiB, up to 2 GiB\n");

    static const struct policy weak = {.isolation = ISOLATION_CONTAINER},
                               strong = {.isolation = ISOLATION_MICROVM};
    autojson json_t *changes = rights_compare(&(struct rights){&strong, NULL}, &(struct rights){&weak, NULL});
    assert_lines(changes, "+ isolation: run on the container tier\n+ isolation: run on the gvisor tier\n");
}

#define KEY "secrets: [{name: key, header: X-Key}]"

static void egress_changes_are_worded(void **state)
{
    assert_diff("", "egress: [{host: a.test}]", "+ egress[1]: any traffic to a.test port 80,443\n");
    assert_diff(
        "egress: [{host: a.test, ports: [10-20]}]", "egress: [{host: '*.test', ports: [15-30]}]",
        "- egress[1]: any traffic to a.test port 10-14\n+ egress[1]: any traffic to *.test port 15-30\n");
    assert_diff("egress: [{host: a.test, methods: [GET]}]", "egress: [{host: a.test}]",
                "+ egress[1]: any traffic to a.test port 80,443, without inspection\n");
    assert_diff("egress: [{host: a.test, methods: [GET], paths: [/v1/*]}]",
                "egress: [{host: a.test, methods: [GET, PUT], paths: [/v1/*]}]",
                "+ egress[1]: PUT /v1/* on a.test port 80,443\n");
    assert_diff("egress: [{host: a.test}]", "egress: [{host: a.test, addresses: [10.0.0.0/8]}]",
                "- egress[1]: any method with any path on a.test port 80,443, at any public address\n"
                "+ egress[1]: any method with any path on a.test port 80,443, at 10.0.0.0/8\n");
    assert_diff("egress: [{host: a.test, paths: [/a]}]", "egress: [{host: a.test, paths: [/a], " KEY "}]",
                "- egress[1]: any method /a on a.test port 80,443, with the guest's own credentials in place "
                "of the secret key in x-key\n"
                "+ egress[1]: any method /a on a.test port 80,443, with the secret key in x-key\n");
    assert_diff("egress: [{host: a.test, paths: [/a]}, {host: a.test, paths: [/b], " KEY "}]",
                "egress: [{host: a.test, paths: [/a]}]",
                "- egress[2]: any method /b on a.test port 80,443\n"
                "- egress[2]: any method /b on a.test port 80,443, with the secret key in x-key\n"
                "+ egress[1]: any method /a on a.test port 80,443, with the guest's own credentials\n");
}

static void order_matters_only_where_rules_overlap(void **state)
{
    assert_diff("egress: [{host: a.test, paths: [/*.json]}, {host: a.test, paths: [/v1/*], " KEY "}]",
                "egress: [{host: a.test, paths: [/v1/*], " KEY "}, {host: a.test, paths: [/*.json]}]",
                "- egress[1]: any method /v1/*.json on a.test port 80,443, with the guest's own credentials "
                "in place of the secret key in x-key\n"
                "+ egress[1]: any method /v1/*.json on a.test port 80,443, with the secret key in x-key\n");
    assert_diff("egress: [{host: '*', methods: [GET]}, {addresses: [10.0.0.0/8]}, {host: a.internal}]",
                "egress: [{host: A.Internal.}, {addresses: [10.128.0.0/9]}, {addresses: [10.0.0.0/9]}, "
                "{host: '*', methods: [GET], ports: [443]}, {host: '*', methods: [GET], ports: [80]}]",
                "");
    assert_diff("egress: [{host: a.test, methods: [GET, PUT], paths: [/a/*, /b], addresses: ['fd00::/8']}]",
                "egress: [{host: a.test, methods: [PUT], paths: [/b, /a/**, /a/x], addresses: ['fd00::/9', "
                "'fd80::/9']}, "
                "{host: a.test, methods: [GET], paths: [/a/*, /b], addresses: ['fd00::/8']}]",
                "");
}

static void intricate_rules_count_as_a_widening_only_once_changed(void **state)
{
    const char *rule =
        "egress: [{host: a.test, paths: ['/*a*b*c*d*e*f*g*h*i*j*k*l*m*n*', '/*0*1*2*3*4*5*6*7*8*9*0*1*2*3*'";
    char old[200], new[200];
    format_string(old, sizeof(old), "%s]}]", rule);
    format_string(new, sizeof(new), "%s, /new]}]", rule);
    assert_diff(old, old, "");
    assert_diff(old, new,
                "- egress: possibly more: the rules are too intricate to compare in full\n"
                "+ egress: possibly more: the rules are too intricate to compare in full\n");
}

static void assert_profile_diff(const char *old_rules, const char *new_rules, const char *expected)
{
    struct error err;
    autofree_policy struct policy policy = {0};
    autofree_buffer struct buffer old = {0}, new = {0};
    parse("syscalls: ./profile.json", &policy);
    for (int i = 0; i < 2; i++) {
        char text[1000];
        format_string(text, sizeof(text), "{\"defaultAction\": \"SCMP_ACT_ERRNO\", \"syscalls\": [%s]}",
                      i ? new_rules : old_rules);
        assert_succeeded(syscall_filter_from_oci("p.json", text, strlen(text), i ? &new : &old, &err), &err);
    }
    autojson json_t *changes =
        rights_compare(&(struct rights){&policy, &old}, &(struct rights){&policy, &new});
    assert_lines(changes, expected);
}

#define ALLOW(name) "{\"action\": \"SCMP_ACT_ALLOW\", \"names\": [\"" name "\"]}"
#define ALLOW_IF(name, value)                              \
    "{\"action\": \"SCMP_ACT_ALLOW\", \"names\": [\"" name \
    "\"], \"args\": [{\"index\": 0, \"op\": \"SCMP_CMP_EQ\", \"value\": " #value "}]}"

static void profiles_are_compared_call_by_call(void **state)
{
    assert_profile_diff(ALLOW("read") "," ALLOW_IF("kill", 1), ALLOW_IF("kill", 1) "," ALLOW("read"), "");
    assert_profile_diff(ALLOW("read") "," ALLOW_IF("kill", 1), ALLOW("write") "," ALLOW_IF("kill", 1),
                        "- syscalls: call read\n+ syscalls: call write\n");
    assert_profile_diff(ALLOW("kill"), ALLOW_IF("kill", 1), "- syscalls: call kill, with other arguments\n");
    assert_profile_diff(
        ALLOW_IF("kill", 1), ALLOW_IF("kill", 2),
        "- syscalls: call kill, with other arguments\n+ syscalls: call kill, with other arguments\n");
}

static void random_text(char *text, size_t length_max, const char *letters)
{
    size_t length = seeded_below(length_max + 1);
    for (size_t i = 0; i < length; i++)
        text[i] = letters[seeded_below(strlen(letters))];
    text[length] = 0;
}

static void an_intersection_matches_what_both_patterns_do(void **state)
{
    for (int round = 0; round < 2000; round++) {
        char a[8], b[8], path[10];
        random_text(a, 6, "ab*");
        random_text(b, 6, "ab*");
        autojson json_t *patterns = json_object();
        assert_true(path_patterns_intersect(a, b, patterns, &(int64_t){INT64_MAX}));
        for (int attempt = 0; attempt < 100; attempt++) {
            random_text(path, 8, "aabbc");
            bool matched = false;
            for (void *next = json_object_iter(patterns); next; next = json_object_iter_next(patterns, next))
                matched |= path_pattern_covers(json_object_iter_key(next), path);
            if (matched != (path_pattern_covers(a, path) && path_pattern_covers(b, path)))
                fail_msg("%s and %s on %s", a, b, path);
        }
    }
}

/* Rules are drawn from these. The empty text leaves a field out. */
static const char *const CHOICES[][7] = {
    {"host: a.test,", "host: a.test,", "host: b.a.test,", "host: '*.a.test',", "host: '*.test',",
     "host: '*',", ""},
    {"", "", "", "ports: [80],", "ports: [443],", "ports: [80-443],", "ports: [81, 443-444],"},
    {"", "", "", "addresses: [10.0.0.0/8],", "addresses: [10.0.0.0/9],",
     "addresses: [10.128.0.0/9, 11.0.0.0/8],", "addresses: [0.0.0.0/0],"},
    {"", "", "", "methods: [GET],", "methods: [GET],", "methods: [PUT],", "methods: [GET, PUT],"},
    {"", "", "paths: [/*],", "paths: [/a*],", "paths: [/*b],", "paths: [/a, /b*a],", "paths: [/*a*b*],"},
    {"", "", "", "", KEY, "secrets: [{name: other, header: X-Key}]",
     "secrets: [{name: key, header: X-Other}]"},
};

enum {
    FIELDS = COUNT_OF(CHOICES),
    RULES = 4,
};

struct sketch {
    size_t count;
    size_t choices[RULES][FIELDS];
};

static bool build(const struct sketch *sketch, struct buffer *text, struct policy *ret_policy)
{
    struct error err;
    buffer_append_string(text, "{version: 1, egress: [");
    for (size_t i = 0; i < sketch->count; i++)
        for (size_t j = 0; j < FIELDS; j++)
            buffer_printf(text, "%s%s %s", j == 0 ? "{" : "", CHOICES[j][sketch->choices[i][j]],
                          j == FIELDS - 1 ? "}, " : "");
    buffer_append_string(text, "]}");
    return policy_parse("p.yaml", text->data, text->length, ret_policy, &err) >= 0;
}

/* A small change, since unrelated policies nearly always widen. */
static struct sketch mutate(struct sketch sketch)
{
    size_t a = seeded_below(sketch.count), b = seeded_below(sketch.count), saved[FIELDS];
    uint64_t kind = seeded_below(4);
    if (kind < 2) {
        sketch.choices[a][seeded_below(FIELDS)] = seeded_below(COUNT_OF(CHOICES[0]));
        return sketch;
    }
    memcpy(saved, sketch.choices[a], sizeof(saved));
    memmove(sketch.choices[a], sketch.choices[b], sizeof(saved));
    memcpy(sketch.choices[b], saved, sizeof(saved));
    sketch.count -= kind == 3;
    return sketch;
}

enum {
    MAY_SEND = 1 << 0,
    UNINSPECTED = 1 << 1,
    OWN_CREDENTIALS = 1 << 2,
    OWN_HEADER = 1 << 3, /* and the next bit */
    SECRET = 1 << 5,     /* and the next three */
};

/* What the gateway grants a request that the rule decides. */
static unsigned rights_under(const struct egress *egress, const struct destination *destination,
                             const struct egress_rule *rule)
{
    if (!rule)
        return 0;
    unsigned rights = MAY_SEND | OWN_CREDENTIALS | OWN_HEADER | OWN_HEADER << 1;
    if (!egress_rule_inspects(egress_next_rule(egress, destination, NULL)))
        return rights | UNINSPECTED;
    for (const struct egress_rule *any = NULL; (any = egress_next_rule(egress, destination, any));)
        if (any->secret_count > 0)
            rights &= ~OWN_CREDENTIALS;
    for (size_t i = 0; i < rule->secret_count; i++) {
        int header = string_equal(rule->secrets[i].header, "x-key");
        rights &= ~(OWN_HEADER << header);
        rights |= SECRET << (header + 2 * string_equal(rule->secrets[i].name, "key"));
    }
    return rights;
}

/* Only ever given to pure functions. */
static const char *const HOSTS[] = {"10.0.0.1",    "10.200.0.1", "11.0.0.1",   "12.0.0.1",
                                    "192.168.0.1", "2600::1",    "a.test",     "b.a.test",
                                    "c.a.test",    "c.test",     "example.com"};
enum {
    ADDRESS_COUNT = 6
};
static struct host hosts[COUNT_OF(HOSTS)];

static bool widens_at(const struct egress *old, const struct egress *new,
                      const struct destination *destination)
{
    static const char *const methods[] = {"GET", "PUT", "POST"};
    static const char *const paths[] = {"/",   "/a",   "/ac",   "/b",   "/ab",   "/abc",
                                        "/ba", "/bab", "/baba", "/cab", "/cabc", "/a/../b"};
    for (size_t i = 0; i < COUNT_OF(methods) * COUNT_OF(paths); i++) {
        const char *method = methods[i % COUNT_OF(methods)], *path = paths[i / COUNT_OF(methods)];
        const struct egress_rule *after = egress_decide(new, destination, method, path);
        if (!after)
            continue;
        const struct egress_rule *before = egress_decide(old, destination, method, path);
        bool more = rights_under(new, destination, after) & ~rights_under(old, destination, before);
        for (size_t j = 0; j < (destination->host.is_address ? 2 : 2 * ADDRESS_COUNT); j++) {
            const struct address *address =
                destination->host.is_address ? &destination->host.address : &hosts[j / 2].address;
            if (egress_rule_permits_address(after, address, j % 2) &&
                (more || !egress_rule_permits_address(before, address, j % 2)))
                return true;
        }
    }
    return false;
}

static bool widens_by_brute_force(const struct egress *old, const struct egress *new)
{
    static const uint16_t ports[] = {80, 81, 82, 443, 444};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        for (size_t j = 0; j < COUNT_OF(ports); j++) {
            struct destination destination = {hosts[i], ports[j]};
            if (egress_next_rule(new, &destination, NULL) && widens_at(old, new, &destination))
                return true;
        }
    }
    return false;
}

static void no_widening_is_missed(void **state)
{
    for (size_t i = 0; i < COUNT_OF(hosts); i++)
        assert_int_equal(host_parse(HOSTS[i], strlen(HOSTS[i]), &hosts[i]), 0);
    size_t wider = 0, not_wider = 0, overstated = 0;
    while (wider + not_wider < 4000) {
        struct sketch sketch = {.count = 1 + seeded_below(RULES)};
        for (size_t i = 0; i < sketch.count * FIELDS; i++)
            sketch.choices[i / FIELDS][i % FIELDS] = seeded_below(COUNT_OF(CHOICES[0]));
        struct sketch changed = mutate(sketch);
        autofree_policy struct policy old = {0}, new = {0};
        autofree_buffer struct buffer old_text = {0}, new_text = {0};
        if (!build(&sketch, &old_text, &old) || !build(&changed, &new_text, &new))
            continue;
        autojson json_t *changes = rights_compare(&(struct rights){&old, NULL}, &(struct rights){&new, NULL});
        bool widens = widens_by_brute_force(&old.egress, &new.egress);
        if (widens && !rights_widen(changes))
            fail_msg("missed:\n%s\n%s", buffer_string(&old_text), buffer_string(&new_text));
        wider += widens;
        not_wider += !widens;
        overstated += !widens && rights_widen(changes);
    }
    print_message("%zu wider, %zu not, %zu overstated\n", wider, not_wider, overstated);
    assert_true(wider > 1000 && not_wider > 1000);
    assert_int_equal(overstated, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_field_is_compared),
        cmocka_unit_test(egress_changes_are_worded),
        cmocka_unit_test(order_matters_only_where_rules_overlap),
        cmocka_unit_test(intricate_rules_count_as_a_widening_only_once_changed),
        cmocka_unit_test(profiles_are_compared_call_by_call),
        cmocka_unit_test(an_intersection_matches_what_both_patterns_do),
        cmocka_unit_test(no_widening_is_missed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
