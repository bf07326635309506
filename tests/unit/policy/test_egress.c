#include "policy/egress.h"

#include <fnmatch.h>

#include "policy/path_pattern.h"
#include "rules.h"

/* The number of the rule that decides, or 0. */
static size_t decide(const struct policy *policy, const char *authority, const char *method,
                     const char *target)
{
    struct destination destination = destination_of(authority);
    const struct egress_rule *rule = egress_decide(&policy->egress, &destination, method, target);
    return rule ? rule->number : 0;
}

static void no_rules_allow_nothing(void **state)
{
    autofree_policy struct policy policy = policy_with_egress("[]");
    assert_int_equal(decide(&policy, "a.test:443", "GET", "/"), 0);
    assert_int_equal(decide(&policy, "11.0.0.1:443", "GET", "/"), 0);
}

static void hosts_match_by_whole_labels_and_ports_exactly(void **state)
{
    autofree_policy struct policy policy =
        policy_with_egress("[{host: '*.shop.test', ports: [443]}, {host: Db.Test., ports: [8000-8100]},"
                           " {addresses: [10.2.0.0/16]}, {host: in.test, addresses: [10.3.0.0/16]},"
                           " {host: '*', ports: [22]}]");
    static const struct {
        const char *authority;
        size_t rule;
    } cases[] = {
        {"A.Shop.Test.:443", 1},
        {"a.b.shop.test:443", 1},
        {"shop.test:443", 0},
        {"myshop.test:443", 0},
        {"a.shop.test.other.test:443", 0},
        {"a.shop.test:444", 0},
        {"a.shop.test:80", 0},
        {"db.test:7999", 0},
        {"db.test:8000", 2},
        {"db.test:8100", 2},
        {"db.test:8101", 0},
        {"a.db.test:8000", 0},
        {"10.2.0.1:80", 3},
        {"[::ffff:10.2.0.1]:443", 3},
        {"10.2.0.1:81", 0},
        {"10.2.0.1.test:80", 0},
        {"in.test:80", 4},
        {"10.3.0.1:80", 0},
        {"any.test:22", 5},
        {"11.0.0.1:22", 5},
        {"10.2.0.1:22", 0},
        {"[::1]:22", 0},
        {"intranet:22", 0},
        {"a.localhost:22", 0},
        {"metadata.cloud.internal:22", 0},
        {"internal.test:22", 5},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (decide(&policy, cases[i].authority, "GET", "/") != cases[i].rule)
            fail_msg("%s should get rule %zu", cases[i].authority, cases[i].rule);
}

static void a_name_leads_to_public_addresses_or_else_to_the_listed_ones(void **state)
{
    autofree_policy struct policy policy =
        policy_with_egress("[{host: a.test}, {host: b.test, addresses: [10.2.0.0/16]}]");
    const struct egress_rule *rules = policy.egress.rules;
    struct address public = address_of("11.0.0.1");
    struct address listed = address_of("10.2.0.1");
    assert_true(egress_rule_permits_address(&rules[0], &public, false));
    assert_false(egress_rule_permits_address(&rules[0], &public, true));
    assert_false(egress_rule_permits_address(&rules[0], &listed, false));
    assert_true(egress_rule_permits_address(&rules[1], &listed, true));
    assert_false(egress_rule_permits_address(&rules[1], &public, false));
}

#define API_RULES                                                                                      \
    "[{host: a.test, methods: [get], paths: [/read/*]}, {host: a.test, methods: [POST], paths: [/up, " \
    "/*.json]}]"

static void the_first_rule_for_the_method_and_path_decides(void **state)
{
    autofree_policy struct policy policy = policy_with_egress(API_RULES);
    static const struct {
        const char *method, *target;
        size_t rule;
    } cases[] = {
        {"GET", "/read/a/b", 1},
        {"GET", "/read/", 1},
        {"GET", "/read/@org%2fpkg", 1},
        {"GET", "/read/a?x=/../", 1},
        {"GET", "/read/.git/..a/a../...", 1},
        {"GET", "/read/100%", 1},
        {"GET", "/read", 0},
        {"GET", "/Read/a", 0},
        {"HEAD", "/read/a", 0},
        {"POST", "/read/a", 0},
        {"POST", "/up?a", 2},
        {"POST", "/up/", 0},
        {"POST", "/a.json", 2},
        {"POST", "/admin?.json", 0},
        {"POST", "/admin#.json", 0},
        {"GET", "*", 0},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (decide(&policy, "a.test:443", cases[i].method, cases[i].target) != cases[i].rule)
            fail_msg("%s %s should get rule %zu", cases[i].method, cases[i].target, cases[i].rule);
}

static void no_pattern_matches_a_dot_segment(void **state)
{
    autofree_policy struct policy policy =
        policy_with_egress("[{host: a.test, paths: [/*]}, {host: b.test}]");
    static const char *const targets[] = {
        "/a/../b",         "/a/..",
        "/a/./b",          "/a/..?q",
        "/a/%2e%2E/b",     "/a/.%2e/b",
        "/a/%252e%252e/b", "/a/%25%32%65./b",
        "/a/%%32e./b",     "/a%2f..%2Fb",
        "/a%252f..%252fb", "/a\\..\\b",
        "/a%5c..%5Cb",     "/a/..;/b",
        "/a/..%3bx=1/b",   "/a/..%00x/b",
        "/a/..%20/b",      "/a/.%09./b",
        "/a/..%3f/b",      "/a/%c0%ae%c0%ae/b",
        "/a/..%c0%afb",    "/a/%u002e%u002E/b",
    };
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        if (decide(&policy, "a.test:443", "GET", targets[i]) != 0)
            fail_msg("matched: %s", targets[i]);
        assert_int_equal(decide(&policy, "b.test:443", "GET", targets[i]), 2);
    }
}

static void escaping_never_hides_a_dot_segment(void **state)
{
    for (int round = 0; round < 2000; round++) {
        bool dotted = round % 2;
        char path[1024];
        copy_string(path, sizeof(path), dotted ? "/a/../b" : "/a/.x/b");
        for (uint64_t escapes = seeded_below(30); escapes > 0; escapes--) {
            char before[sizeof(path)];
            copy_string(before, sizeof(before), path);
            int at = (int)seeded_below(strlen(before));
            format_string(path, sizeof(path), "%.*s%%%02x%s", at, before, (unsigned)before[at],
                          before + at + 1);
        }
        if (path_has_dot_segment(path, strlen(path)) != dotted)
            fail_msg("misjudged: %s", path);
    }
}

static void fill(char *text, size_t size, const char *letters)
{
    size_t length = seeded_below(size);
    for (size_t i = 0; i < length; i++)
        text[i] = letters[seeded_below(strlen(letters))];
    text[length] = 0;
}

static void patterns_match_as_fnmatch_does(void **state)
{
    for (int round = 0; round < 50000; round++) {
        char pattern[8];
        char path[10];
        fill(pattern, sizeof(pattern), "a/**");
        fill(path, sizeof(path), "aa/b");
        if (path_pattern_matches(pattern, path, strlen(path)) != (fnmatch(pattern, path, 0) == 0))
            fail_msg("%s against %s", pattern, path);
    }
}

/* A matcher that backtracks, or a decoder that makes a pass for each layer, would not finish. */
static void hostile_paths_take_linear_time(void **state)
{
    autofree_buffer struct buffer pattern = {0};
    autofree_buffer struct buffer path = {0};
    for (int i = 0; i < 500; i++)
        buffer_append_string(&pattern, "*2");
    buffer_append_string(&pattern, "*x*");
    buffer_append_string(&path, "/%");
    for (int i = 0; i < 1000 * 1000; i++)
        buffer_append_string(&path, "25");
    buffer_append_string(&path, "2e");
    assert_false(path_pattern_matches(buffer_string(&pattern), buffer_string(&path), path.length));
    assert_true(path_has_dot_segment(buffer_string(&path), path.length));
}

static void a_refusal_names_the_closest_rule(void **state)
{
    autofree_policy struct policy policy = policy_with_egress(API_RULES);
    static const char *const cases[][5] = {
        {"cdn.test:443", NULL, NULL, "egress", "cdn.test:443 is not an allowed destination"},
        {"[fd00::1]:80", "GET", "/", "egress", "[fd00::1]:80 is not an allowed destination"},
        {"a.test:22", NULL, NULL, "egress[1].ports", "a.test:22 is not an allowed destination"},
        {"a.test:443", "PUT", "/", "egress[1].methods", "PUT is not an allowed method on a.test:443"},
        {"a.test:443", "GET", "/up", "egress[2].methods", "GET is not an allowed method on a.test:443"},
        {"a.test:443", "POST", "/x\x1b?key=1", "egress[2].paths",
         "\"/x\\x1b\" is not an allowed path on a.test:443"},
        {"a.test:443", "GET", "/read/..", "egress[1].paths",
         "the path \"/read/..\" on a.test:443 has a dot segment or a #"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct destination destination = destination_of(cases[i][0]);
        struct egress_refusal refusal =
            egress_explain_refusal(&policy.egress, &destination, cases[i][1], cases[i][2]);
        assert_string_equal(refusal.rule, cases[i][3]);
        assert_string_equal(refusal.cause, cases[i][4]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_rules_allow_nothing),
        cmocka_unit_test(hosts_match_by_whole_labels_and_ports_exactly),
        cmocka_unit_test(a_name_leads_to_public_addresses_or_else_to_the_listed_ones),
        cmocka_unit_test(the_first_rule_for_the_method_and_path_decides),
        cmocka_unit_test(no_pattern_matches_a_dot_segment),
        cmocka_unit_test(escaping_never_hides_a_dot_segment),
        cmocka_unit_test(patterns_match_as_fnmatch_does),
        cmocka_unit_test(hostile_paths_take_linear_time),
        cmocka_unit_test(a_refusal_names_the_closest_rule),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
