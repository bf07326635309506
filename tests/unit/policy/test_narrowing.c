#include "policy/narrowing.h"

#include "rules.h"

#define DENY_ALL "'denyOut': ['0.0.0.0/0']"
#define HEADERS(host, headers) "'" host "': [{'transform': {'headers': {" headers "}}}]"
#define RULE(headers) "{'rules': {" HEADERS("a.test", headers) "}}"

static void allow_beats_deny(void **state)
{
    /* For a.test at 11.0.0.1, b.test at 11.0.0.2, and b.test at 2a00::1. */
    static const char *const cases[][2] = {
        {"{}", "yyy"},
        {"{'allowOut': null, 'denyOut': [], 'rules': {}, 'allow_internet_access': true}", "yyy"},
        {"{'allow_internet_access': false}", "nnn"},
        {"{'allow_internet_access': true, " DENY_ALL "}", "nnn"},
        {"{'allow_internet_access': false, 'allowOut': ['A.test.']}", "ynn"},
        {"{'allowOut': ['*.test'], " DENY_ALL "}", "yyy"},
        {"{'allowOut': ['11.0.0.2'], " DENY_ALL "}", "nyn"},
        {"{'allowOut': ['0.0.0.0/0'], " DENY_ALL "}", "yyy"},
        {"{'allowOut': ['11.0.0.2']}", "yyy"},
        {"{'denyOut': ['11.0.0.0/8'], 'allowOut': ['11.0.0.1/32']}", "yny"},
        {"{'denyOut': ['::/0']}", "yyn"},
    };
    static const char *const places[][2] = {
        {"a.test", "11.0.0.1"}, {"b.test", "11.0.0.2"}, {"b.test", "2a00::1"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autofree_narrowing struct narrowing narrowing = narrowing_of(cases[i][0]);
        for (size_t j = 0; j < COUNT_OF(places); j++) {
            struct host host = host_of(places[j][0]);
            struct address address = address_of(places[j][1]);
            if (narrowing_allows(&narrowing, &host, &address) != (cases[i][1][j] == 'y'))
                fail_msg("%s misjudges %s", cases[i][0], places[j][1]);
        }
    }
}

static void a_mistake_is_refused_with_its_cause(void **state)
{
    static const char *const mistakes[][2] = {
        {"[]", "must be an object"},
        {"{'allow_out': []}", "did you mean allowOut?"},
        {"{'allow_internet_access': 0}", "true or false"},
        {"{'allowOut': 'a.test'}", "list of strings"},
        {"{'allowOut': ['a.test\\u0000.b.test'], " DENY_ALL "}", "control characters"},
        {"{'allowOut': ['a.test']}", "add 0.0.0.0/0"},
        {"{'allowOut': ['10.0.0.0/40']}", "prefix length"},
        {"{'denyOut': ['a.test']}", "network.denyOut: \"a.test\" is not an address"},
        {"{'rules': []}", "must be an object"},
        {"{'rules': {'a.test': {}}}", "must be a list"},
        {"{'rules': {'a.test': [{'transforms': {}}]}}", "did you mean transform?"},
        {"{'rules': {'a.test': [], 'A.test.': []}}", "twice"},
        {"{'rules': {'*': []}}", "named host"},
        {"{'rules': {'11.0.0.1': []}}", "named host"},
        {RULE("'Content-Length': '1'"), "not a header that can be set"},
        {RULE("'Accept-Encoding': 'br'"), "not a header that can be set"},
        {RULE("'a b': '1'"), "not a header that can be set"},
        {RULE("'k': 1"), "needs a string"},
        {RULE("'k': 'a\\r\\nb: c'"), "control characters"},
        {RULE("'k': '${e2b.secrets.a} ${e2b.secrets.b'"), "malformed"},
        {RULE("'k': '${e2b.secrets.../a}'"), "malformed"},
        {RULE("'k': '${e2b.secret.a}'"), "malformed"},
    };
    struct narrowing narrowing;
    struct error err;
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        assert_int_equal(parse_network(mistakes[i][0], &narrowing, &err), -EINVAL);
        assert_mentions(&err, mistakes[i][1]);
    }
    assert_int_equal(parse_network(RULE("'k': '${e2b.identity.tokens.a}'"), &narrowing, &err), -ENOSYS);
}

static void assert_bounded(const char *start, const char *before, const char *after, int max, const char *end)
{
    for (int count = max; count <= max + 1; count++) {
        autofree_buffer struct buffer text = {0};
        buffer_append_string(&text, start);
        for (int i = 0; i < count; i++)
            buffer_printf(&text, "%s%s%d%s", i > 0 ? "," : "", before, i, after);
        buffer_append_string(&text, end);
        autofree_narrowing struct narrowing narrowing = {0};
        struct error err;
        assert_int_equal(parse_network(buffer_string(&text), &narrowing, &err), count > max ? -EINVAL : 0);
    }
}

static void every_count_is_bounded(void **state)
{
    assert_bounded("{'allowOut': [", "'::", "'", NARROWING_LIST_MAX, "]}");
    assert_bounded("{'denyOut': [", "'::", "'", NARROWING_LIST_MAX, "]}");
    assert_bounded("{'rules': {", "'h", "': []", NARROWING_HOSTS_MAX, "}}");
    assert_bounded("{'rules': {'h': [{'transform': {'headers': {", "'k", "': ''", NARROWING_HEADERS_MAX,
                   "}}}]}}");

    autofree_buffer struct buffer long_value = {0};
    buffer_printf(&long_value, "': '%0*d'", NARROWING_VALUE_LENGTH_MAX, 0);
    assert_bounded("{'rules': {'h': [{'transform': {'headers': {", "'k", buffer_string(&long_value),
                   NARROWING_SIZE_MAX / NARROWING_VALUE_LENGTH_MAX - 1, "}}}]}}");
}

static void the_most_specific_header_rule_wins_alone(void **state)
{
    autofree_narrowing struct narrowing narrowing =
        narrowing_of("{'rules': {" HEADERS("*.a.test", "'K': 'near'") ", " HEADERS(
            "b.a.test", "'K': '${e2b.secrets.My_Key}'") ", " HEADERS("*.test", "'K': 'far', 'J': ''") "}}");
    static const char *const cases[][2] = {
        {"b.a.test", "${e2b.secrets.My_Key}"}, {"c.b.a.test", "near"}, {"a.test", "far"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct host host = host_of(cases[i][0]);
        const json_t *headers = narrowing_headers(&narrowing, &host);
        assert_string_equal(json_string_member(headers, "k"), cases[i][1]);
        assert_int_equal(json_object_size(headers), i == 2 ? 2 : 1);
    }
    struct host other = host_of("example.com");
    assert_null(narrowing_headers(&narrowing, &other));
}

static void naming_what_the_policy_forbids_is_refused(void **state)
{
    static const struct {
        const char *egress, *entry;
        int result;
    } cases[] = {
        {"[]", "0.0.0.0/0", 0},
        {"[]", "a.test", -EPERM},
        {"[{host: '*.a.test'}]", "b.a.test", 0},
        {"[{host: '*.a.test'}]", "*.test", 0},
        {"[{host: '*.a.test'}]", "a.test", -EPERM},
        {"[{host: a.test}]", "11.0.0.1", -EPERM},
        {"[{host: '*'}]", "11.0.0.1", 0},
        {"[{host: '*'}]", "10.0.0.0/7", 0},
        {"[{host: '*'}]", "::/0", 0},
        {"[{host: '*'}]", "10.0.0.0/8", -EPERM},
        {"[{host: '*'}]", "fd00::/8", -EPERM},
        {"[{addresses: [10.2.0.0/16]}]", "10.0.0.0/8", 0},
        {"[{addresses: [10.2.0.0/16]}]", "10.3.0.1", -EPERM},
        {"[{addresses: [10.2.0.0/16]}]", "*", -EPERM},
    };
    struct error err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autofree_policy struct policy policy = policy_with_egress(cases[i].egress);
        char text[128];
        format_string(text, sizeof(text), "{'allowOut': ['%s'], " DENY_ALL "}", cases[i].entry);
        autofree_narrowing struct narrowing narrowing = narrowing_of(text);
        if (narrowing_check(&narrowing, &policy.egress, &err) != cases[i].result)
            fail_msg("%s under %s", cases[i].entry, cases[i].egress);
        if (cases[i].result < 0)
            assert_mentions(&err, cases[i].entry);
    }

    autofree_narrowing struct narrowing narrowing = narrowing_of(RULE("'k': 'v'"));
    assert_int_equal(narrowing_check(&narrowing, &(struct egress){0}, &err), -EPERM);
    assert_mentions(&err, "network.rules names a.test");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(allow_beats_deny),
        cmocka_unit_test(a_mistake_is_refused_with_its_cause),
        cmocka_unit_test(every_count_is_bounded),
        cmocka_unit_test(the_most_specific_header_rule_wins_alone),
        cmocka_unit_test(naming_what_the_policy_forbids_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
