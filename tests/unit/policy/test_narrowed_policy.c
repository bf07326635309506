/* Properties of a policy and a narrowing together, as the gateway judges them. Nothing is dialled. */
#include "gateway/judge.h"
#include "gateway/tenant.h"
#include "rules.h"

static const char *const PATTERNS[] = {"a.test", "b.a.test", "b.test", "*.a.test", "*.test", "db", "*"};
static const char *const NAMES[] = {"a.test", "b.a.test", "c.b.a.test", "b.test", "example.com", "db"};
static const char *const RANGES[] = {"10.0.0.0/8", "10.2.0.0/16", "11.0.0.1",
                                     "11.0.0.0/8", "::/0",        "0.0.0.0/0"};
static const char *const ADDRESSES[] = {"10.1.0.1", "10.2.0.1", "11.0.0.1",
                                        "11.0.0.2", "12.0.0.1", "2a00::1"};

static void append_entries(struct buffer *text, const char *const *entries, size_t count)
{
    for (uint64_t left = seeded_below(3); left > 0; left--)
        buffer_printf(text, "'%s', ", entries[seeded_below(count)]);
}

static struct narrowing seeded_narrowing(void)
{
    bool denies_all = seeded_below(2);
    autofree_buffer struct buffer text = {0};
    buffer_append_string(&text, "{'allowOut': [");
    append_entries(&text, RANGES, COUNT_OF(RANGES));
    if (denies_all)
        append_entries(&text, PATTERNS, COUNT_OF(PATTERNS));
    buffer_printf(&text, "'%s'], 'denyOut': [", seeded_below(2) ? "fd00::1" : "11.0.0.2");
    append_entries(&text, RANGES, COUNT_OF(RANGES));
    buffer_printf(&text, "'12.0.0.1'], 'allow_internet_access': %s}", denies_all ? "false" : "true");
    return narrowing_of(buffer_string(&text));
}

/* The gateway asks about the name before it looks it up, and a proxy that resolves names never asks again. */
static void the_answer_for_a_name_agrees_with_those_for_its_addresses(void **state)
{
    for (int round = 0; round < 2000; round++) {
        autofree_narrowing struct narrowing narrowing = seeded_narrowing();
        struct host host = host_of(seeded_choice(NAMES));
        bool by_name = narrowing_allows(&narrowing, &host, NULL);
        for (size_t i = 0; i < COUNT_OF(ADDRESSES); i++) {
            struct address address = address_of(ADDRESSES[i]);
            bool by_address = narrowing_allows(&narrowing, &host, &address);
            assert_true(by_name || !by_address);
            assert_true(narrowing_needs_address(&narrowing, &host) || by_name == by_address);
        }
    }
}

static struct policy seeded_policy(void)
{
    static const char *const limits[] = {"", "ports: [22-80]", "methods: [GET]", "paths: [/a/*]"};
    autofree_buffer struct buffer text = {0};
    buffer_append_string(&text, "[");
    for (uint64_t left = seeded_below(5); left > 0; left--) {
        const char *host = seeded_below(4) ? seeded_choice(PATTERNS) : NULL;
        buffer_append_string(&text, "{");
        if (host)
            buffer_printf(&text, "host: '%s', ", host);
        if (!host || (!string_equal(host, "*") && seeded_below(2)))
            buffer_printf(&text, "addresses: ['%s'], ", seeded_choice(RANGES));
        buffer_printf(&text, "%s}, ", seeded_choice(limits));
    }
    buffer_append_string(&text, "]");
    return policy_with_egress(buffer_string(&text));
}

static struct attempt seeded_attempt(const struct address *address)
{
    static const uint16_t ports[] = {22, 80, 443};
    static const char *const methods[] = {NULL, "GET", "POST"};
    static const char *const targets[] = {"/a/b", "/b", "/a/../b"};
    struct attempt attempt;
    attempt.destination.host = seeded_below(4) ? host_of(seeded_choice(NAMES)) : host_of_address(address);
    attempt.destination.port = seeded_choice(ports);
    attempt.method = seeded_choice(methods);
    attempt.target = attempt.method ? seeded_choice(targets) : NULL;
    return attempt;
}

static void a_narrowed_policy_never_allows_what_its_parent_denies(void **state)
{
    int kept = 0;
    int taken = 0;
    for (int round = 0; round < 1000; round++) {
        struct cached_policy cached = {.name = "p", .usable = true, .policy = seeded_policy()};
        struct tenant parent = {.policy = &cached};
        struct tenant child = {.policy = &cached, .narrowing = seeded_narrowing()};
        for (int i = 0; i < 30; i++) {
            struct address address = address_of(seeded_choice(ADDRESSES));
            struct attempt attempt = seeded_attempt(&address);
            const struct host *host = &attempt.destination.host;
            struct refusal refusal;
            const struct egress_rule *rule = judge_attempt(&child, &attempt, &refusal);
            assert_true(!rule || rule == judge_attempt(&parent, &attempt, &refusal));
            assert_true(!judge_name(&child, host, &refusal) || judge_name(&parent, host, &refusal));

            bool for_parent = judge_address(&parent, &attempt, &address, &refusal);
            bool for_child = judge_address(&child, &attempt, &address, &refusal);
            assert_int_equal(for_child, for_parent && narrowing_allows(&child.narrowing, host, &address));
            kept += for_child;
            taken += for_parent && !for_child;
        }
        narrowing_free(&child.narrowing);
        policy_free(&cached.policy);
    }
    assert_true(kept > 500 && taken > 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_answer_for_a_name_agrees_with_those_for_its_addresses),
        cmocka_unit_test(a_narrowed_policy_never_allows_what_its_parent_denies),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
