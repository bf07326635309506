#include "rules.h"

#define HOST "host: a.test\n  "
#define SECRET(fields) HOST "secrets: [{name: key, " fields "}]"

static void each_field_is_read(void **state)
{
    autofree_policy struct policy policy =
        policy_with_egress("\n- host: a.test\n"
                           "- Host: API.Example.com.\n"
                           "  ports: [443, \"8000-8100\"]\n"
                           "  addresses: [10.2.0.0/16, \"fd00::/8\"]\n"
                           "  methods: [get, Post]\n"
                           "  paths: [/V1/*]\n"
                           "  secrets:\n"
                           "  - {name: one, format: \"Bearer {}\", env: One_1}\n"
                           "  - {name: two, header: X-Api-Key}\n"
                           "  - {name: three, header: X-Basic, basic_user: Deploy}\n");
    assert_int_equal(policy.egress.count, 2);
    const struct egress_rule *rule = policy.egress.rules;
    assert_int_equal(rule->port_count, 2);
    assert_memory_equal(rule->ports, ((uint16_t[]){80, 80, 443, 443}), 8);
    assert_false(egress_rule_inspects(rule));

    rule++;
    assert_true(egress_rule_inspects(rule));
    assert_int_equal(rule->number, 2);
    assert_int_equal(rule->line, 4);
    assert_string_equal(rule->host.text, "api.example.com");
    assert_memory_equal(rule->ports, ((uint16_t[]){443, 443, 8000, 8100}), 8);
    assert_string_equal(address_range_format(&rule->addresses[1]).text, "fd00::/8");
    assert_string_equal(rule->methods[1], "POST");
    assert_string_equal(rule->paths[0], "/V1/*");
    static const struct secret_binding expected[] = {
        {"one", "authorization", "Bearer {}", "", "One_1"},
        {"two", "x-api-key", "{}", "", ""},
        {"three", "x-basic", "", "Deploy", ""},
    };
    assert_int_equal(rule->secret_count, COUNT_OF(expected));
    for (size_t i = 0; i < COUNT_OF(expected); i++) {
        assert_string_equal(rule->secrets[i].name, expected[i].name);
        assert_string_equal(rule->secrets[i].header, expected[i].header);
        assert_string_equal(rule->secrets[i].format, expected[i].format);
        assert_string_equal(rule->secrets[i].basic_user, expected[i].basic_user);
        assert_string_equal(rule->secrets[i].variable, expected[i].variable);
    }
}

static void a_secret_may_serve_a_wildcard_and_several_rules(void **state)
{
    autofree_policy struct policy policy =
        policy_with_egress("[{host: '*.a.test', secrets: [{name: key, header: k, env: K}]},"
                           " {host: b.test, secrets: [{name: key, header: k, env: K}]}]");
    assert_int_equal(policy.egress.count, 2);
}

static struct error refusal_of(const char *rule)
{
    autofree_buffer struct buffer text = {0};
    buffer_printf(&text, "version: 1\negress:\n- %s\n", rule);
    struct policy policy;
    struct error err;
    if (policy_parse("p.yaml", text.data, text.length, &policy, &err) >= 0)
        fail_msg("accepted: %s", rule);
    return err;
}

static void a_mistake_names_its_place_and_its_fix(void **state)
{
    static const char *const mistakes[][3] = {
        {"a.test", "3: egress[1]: ", "`- host: api.example.com`"},
        {"host:a.test", "3: egress[1]: ", "space after each colon"},
        {"hosts: [a.test]", "3: egress[1]: ", "did you mean host?"},
        {"host: [a.test, b.test]", "3: egress[1].host: ", "a rule of its own"},
        {"host: a.test, b.test", "not one host name", "an item of its own"},
        {"host: *.a.test", "3: YAML reads a leading *", "in quotes"},
        {"host: *", "3: YAML reads a leading *", "in quotes"},
        {"host: https://A.test/v1", "is a URL", "write only \"a.test\""},
        {"host: a.test/v1/*", "is a URL", "under `paths`"},
        {"host: '*.a.test:8443'", "write only \"*.a.test\"", "`ports: [8443]`"},
        {"host: 10.0.0.1", "is an address", "`addresses: [\"10.0.0.1\"]`"},
        {"host: 10.0.0.0/8", "is an address", "`addresses: [\"10.0.0.0/8\"]`"},
        {"host: 10.0.0.1:5432", "`addresses: [\"10.0.0.1\"]`", "under `ports`"},
        {"host: api-*.a.test", "not a valid wildcard", "whole first label"},
        {"host: .a.test", "not a valid wildcard", "\"*.example.com\""},
        {"host: b\xc3\xbc.test", "not a host name", "xn--"},
        {"host: \"a\\n.test\"", "a\\x0a.test", "not a host name"},
        {HOST "host: b.test", "4: egress[1].host: ", "already set on line 3"},
        {"host: a.test\n- methods: [GET]", "4: egress[2]: ", "remove the dash"},
        {"host: a.test\nmethods: [GET]", "4: ", "indented under `egress:`"},
        {HOST "ports: 443", "4: egress[1].ports: ", "write a list"},
        {HOST "ports: [0]", "not a port", "1 to 65535"},
        {HOST "ports: [65536]", "not a port", "1 to 65535"},
        {HOST "ports: [080]", "not a port", "1 to 65535"},
        {HOST "ports: [65535-655350]", "not a port", "8000-8100"},
        {HOST "ports: [90-80]", "backwards", "write 80-90"},
        {HOST "ports: []", "ports: an empty list", "remove the rule"},
        {HOST "addresses: []", "addresses: an empty list", "remove the rule"},
        {HOST "methods: []", "methods: an empty list", "remove the rule"},
        {HOST "paths: []", "paths: an empty list", "remove the rule"},
        {HOST "addresses: [10.2.3.4/16]", "10.2.0.0/16 for the range", "10.2.3.4 for one"},
        {HOST "addresses: [10.0.0.0/33]", "prefix length", "0 to 32"},
        {HOST "addresses: [010.0.0.1]", "not an address", "10.2.0.0/16"},
        {"host: '*'\n  addresses: [10.0.0.0/8]", "public internet", "a rule of their own"},
        {HOST "methods: [GTE]", "4: egress[1].methods: ", "did you mean GET?"},
        {HOST "methods: [GET POST]", "not one method", "commas"},
        {HOST "methods: [CONNECT]", "unknown value", "GET, HEAD"},
        {HOST "paths: [v1/*]", "does not start with /", "/v1/*"},
        {HOST "paths: ['/a?b=c']", "has a query", "remove it"},
        {HOST "paths: [/a b]", "clients escape", "%20"},
        {HOST "paths: [/a/../b]", "never matches", "without it"},
        {HOST "secrets: [key]", "only text", "{name: "},
        {HOST "secrets: [{header: k}]", "no name", "berm secret set"},
        {SECRET("env: K"), "needs a scheme", "Bearer {}"},
        {SECRET("format: {}"), "secrets.format: ", "in quotes"},
        {SECRET("format: '{} {}'"), "exactly once", "Bearer {}"},
        {SECRET("format: \"{}\\r\\nA: b\""), "control character", "remove it"},
        {SECRET("format: '{}', basic_user: u"), "both format and basic_user", "keep one"},
        {SECRET("header: Host"), "secrets.header: ", "X-Api-Key"},
        {SECRET("header: Transfer-Encoding"), "secrets.header: ", "X-Api-Key"},
        {SECRET("header: k, env: 1K"), "secrets.env: ", "EXAMPLE_API_KEY"},
        {SECRET("header: k}, {name: other, header: K"), "already carries the secret \"key\"", "keep one"},
        {SECRET("header: k, env: K}, {name: other, header: j, env: K"), "variable K", "its own"},
        {"host: '*'\n  secrets: [{name: key, header: k}]", "named host", "under `host`"},
        {"addresses: [10.0.0.1]\n  secrets: [{name: key, header: k}]", "named host", "under `host`"},
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        struct error err = refusal_of(mistakes[i][0]);
        assert_mentions(&err, mistakes[i][1]);
        assert_mentions(&err, mistakes[i][2]);
    }
}

/* Mistakes reach logs, events and API replies. */
static void a_mistake_does_not_repeat_a_pasted_credential(void **state)
{
    static const char *const rules[] = {
        "host: https://u:hunter2@a.test",    SECRET("format: Bearer hunter2"),
        SECRET("basic_user: 'u:hunter2'"),   SECRET("header: 'K: hunter2'"),
        SECRET("header: k, env: K=hunter2"), SECRET("value: hunter2"),
        HOST "secrets: [hunter2]",           HOST "secrets: hunter2",
        HOST "secrets: [{name: hunter2=}]",
    };
    for (size_t i = 0; i < COUNT_OF(rules); i++) {
        struct error err = refusal_of(rules[i]);
        if (strstr(err.message, "hunter2"))
            fail_msg("%s", err.message);
    }
}

static void assert_bounded(const char *start, const char *item, int max, const char *end)
{
    for (int count = max; count <= max + 1; count++) {
        autofree_buffer struct buffer text = {0};
        buffer_printf(&text, "version: 1\negress: [%s", start);
        for (int i = 1; i <= count; i++)
            buffer_printf(&text, "%s%d%s, ", item, i, item[0] == '{' ? "}" : "");
        buffer_printf(&text, "%s]", end);
        autofree_policy struct policy policy = {0};
        struct error err;
        int r = policy_parse("p.yaml", text.data, text.length, &policy, &err);
        assert_int_equal(r, count > max ? -EINVAL : 0);
        if (r < 0)
            assert_mentions(&err, "more than");
    }
}

static void every_count_is_bounded(void **state)
{
    assert_bounded("", "{host: h", EGRESS_RULES_MAX, "");
    assert_bounded("{host: h, ports: [", "", EGRESS_LIST_MAX, "]}");
    assert_bounded("{host: h, paths: [", "/", EGRESS_LIST_MAX, "]}");
    assert_bounded("{addresses: [", "10.0.0.", EGRESS_LIST_MAX, "]}");
    assert_bounded("{host: h, secrets: [", "{name: k, header: h", EGRESS_SECRETS_MAX, "]}");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_field_is_read),
        cmocka_unit_test(a_secret_may_serve_a_wildcard_and_several_rules),
        cmocka_unit_test(a_mistake_names_its_place_and_its_fix),
        cmocka_unit_test(a_mistake_does_not_repeat_a_pasted_credential),
        cmocka_unit_test(every_count_is_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
