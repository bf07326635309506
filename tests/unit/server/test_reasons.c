#include "sandbox/reason.h"

#include "../base/support.h"

static const struct sandbox_record RECORD = {
    .policy = "ci",
    .limits = {1500, 64, 256 << 20, 1 << 30, 3600000},
    .started_ms = 1000,
};

static void assert_reason(struct reason reason, const char *fields, const char *message)
{
    char text[200];
    format_string(text, sizeof(text), "%s|%s|%s", reason.code, reason.rule, reason.limit);
    assert_string_equal(text, fields);
    assert_string_equal(reason.message, message);
}

static void test_a_limit_names_its_rule_value_and_policy(void **state)
{
    assert_reason(reason_limit_reached(&RECORD, LIMIT_MEMORY), "memory_limit|limits.memory|256 MiB",
                  "killed: memory limit 256 MiB reached (policy \"ci\", limits.memory)");
    assert_reason(reason_limit_reached(&RECORD, LIMIT_PROCESSES), "process_limit|limits.processes|64",
                  "refused: process limit 64 reached (policy \"ci\", limits.processes)");
    assert_reason(reason_limit_reached(&RECORD, LIMIT_DISK), "disk_limit|limits.disk|1 GiB",
                  "refused: disk limit 1 GiB reached (policy \"ci\", limits.disk)");
    assert_reason(reason_limit_reached(&RECORD, LIMIT_CPU), "cpu_limit|limits.cpus|1.5",
                  "throttled: CPU limit 1.5 reached (policy \"ci\", limits.cpus)");
    assert_reason(reason_limit_reached(&RECORD, LIMIT_NONE), "||", "");
}

static void test_a_limit_that_the_request_set_is_not_laid_on_the_policy(void **state)
{
    struct sandbox_record record = RECORD;
    record.narrowed = NARROWED_MEMORY;
    struct reason memory = reason_limit_reached(&record, LIMIT_MEMORY),
                  cpu = reason_limit_reached(&record, LIMIT_CPU);
    assert_contains(memory.message, "(as requested, within policy \"ci\"");
    assert_contains(cpu.message, "reached (policy \"ci\"");
}

static void test_a_deadline_is_the_timeout_s_or_the_lifetime_s(void **state)
{
    struct sandbox_record record = RECORD;
    record.timeout_ms = 30000;
    record.deadline_ms = record.started_ms + 3599999;
    assert_reason(reason_deadline_passed(&record), "timeout|timeout|30s",
                  "killed: the sandbox's timeout of 30s ran out");
    record.deadline_ms++;
    assert_reason(reason_deadline_passed(&record), "lifetime|limits.lifetime|1h",
                  "killed: lifetime limit 1h reached (policy \"ci\", limits.lifetime)");
    assert_reason(reason_command_timed_out(2000), "command_timeout|timeout|2s",
                  "killed: the command's timeout of 2s ran out");
    assert_reason(reason_command_timed_out(0), "command_timeout|timeout|",
                  "killed: the command's timeout ran out");
}

static void test_a_long_refusal_still_names_its_rule_and_is_valid_json(void **state)
{
    struct reason reason = reason_policy_refuses("ci", "images", "", "%299s\xc3\xa9%1000s", "", "");
    autojson json_t *object = reason_to_json(&reason);
    assert_contains(json_string_member(object, "message"), "\xef\xbf\xbd (policy \"ci\", images)");
    assert_string_equal(json_string_member(object, "code"), "policy_denied");
    assert_string_equal(json_string_member(object, "rule"), "images");
    assert_true(json_is_null(json_object_get(object, "limit")));
    assert_true(json_is_null(reason_to_json(&(struct reason){0})));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_limit_names_its_rule_value_and_policy),
        cmocka_unit_test(test_a_limit_that_the_request_set_is_not_laid_on_the_policy),
        cmocka_unit_test(test_a_deadline_is_the_timeout_s_or_the_lifetime_s),
        cmocka_unit_test(test_a_long_refusal_still_names_its_rule_and_is_valid_json),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
