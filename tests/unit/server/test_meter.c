#include "sandbox/meter.h"

#include "../base/support.h"

#define autofree_meter __attribute__((cleanup(meter_free)))

static const int64_t NOW = 1800000000000;
static const struct usage ROOMY = {.disk_used = 1, .disk_free = 1 << 30, .inodes_free = 100, .cpu_count = 2};

static void test_a_limit_is_reported_when_met_but_not_again_at_once(void **state)
{
    struct meter meter = {0};
    struct usage usage = ROOMY;
    assert_int_equal(meter_update(&meter, &usage, false, NOW), 0);
    usage.memory_kills++;
    assert_int_equal(meter_update(&meter, &usage, false, NOW), 1 << LIMIT_MEMORY);
    usage.memory_kills++;
    usage.refused_forks++;
    assert_int_equal(meter_update(&meter, &usage, false, NOW + 9999), 1 << LIMIT_PROCESSES);
    assert_int_equal(meter_update(&meter, &usage, false, NOW + 60000), 0);
    usage.memory_kills++;
    assert_int_equal(meter_update(&meter, &usage, true, NOW + 60000), 1 << LIMIT_MEMORY);
}

static void test_a_workload_cannot_flood_the_record(void **state)
{
    struct meter meter = {0};
    struct usage usage = ROOMY;
    int reports[LIMIT_KIND_COUNT] = {0};
    for (int64_t ms = 0; ms < 3600000; ms += 500) {
        usage.memory_kills++;
        usage.refused_forks++;
        usage.throttled_periods += 5;
        usage.inodes_free = ms % 1000;
        unsigned met = meter_update(&meter, &usage, false, NOW + ms);
        for (int kind = 0; kind < LIMIT_KIND_COUNT; kind++)
            reports[kind] += met >> kind & 1;
    }
    const int expected[] = {
        [LIMIT_MEMORY] = 360, [LIMIT_PROCESSES] = 360, [LIMIT_DISK] = 360, [LIMIT_CPU] = 6};
    assert_memory_equal(reports, expected, sizeof(expected));
}

static void test_a_burst_is_not_throttling_and_counters_do_not_reset_it(void **state)
{
    struct meter meter = {0};
    struct usage usage = ROOMY;
    for (int i = 0; i < 10; i++) {
        usage.throttled_periods += 4;
        assert_int_equal(meter_update(&meter, &usage, false, NOW), 0);
        assert_int_equal(meter_update(&meter, &ROOMY, true, NOW), 0);
    }
    usage.throttled_periods += 5;
    assert_int_equal(meter_update(&meter, &usage, false, NOW), 1 << LIMIT_CPU);
}

static void test_a_full_disk_is_reported_once_and_explains_only_failures(void **state)
{
    struct meter meter = {0};
    struct tracked_command command = meter_command_baseline(&meter);
    assert_int_equal(meter_update(&meter, &(struct usage){0}, true, NOW), 0);
    struct usage full = ROOMY;
    full.disk_free = 4096;
    assert_int_equal(meter_update(&meter, &full, true, NOW), 1 << LIMIT_DISK);
    assert_int_equal(meter_update(&meter, &full, true, NOW + 60000), 0);
    assert_int_equal(meter_blame(&meter, &command, true), LIMIT_DISK);
    assert_int_equal(meter_blame(&meter, &command, false), LIMIT_NONE);
    meter_update(&meter, &ROOMY, true, NOW + 60000);
    assert_int_equal(meter_blame(&meter, &command, true), LIMIT_NONE);
}

static void test_a_command_is_blamed_only_for_what_happened_while_it_ran(void **state)
{
    struct meter meter = {0};
    struct usage usage = ROOMY;
    struct tracked_command early = meter_command_baseline(&meter);
    usage.memory_kills++;
    meter_update(&meter, &usage, true, NOW);
    struct tracked_command middle = meter_command_baseline(&meter);
    usage.refused_forks++;
    meter_update(&meter, &usage, true, NOW);
    struct tracked_command late = meter_command_baseline(&meter);

    assert_int_equal(meter_blame(&meter, &early, false), LIMIT_MEMORY);
    assert_int_equal(meter_blame(&meter, &middle, false), LIMIT_PROCESSES);
    assert_int_equal(meter_blame(&meter, &late, true), LIMIT_NONE);
}

static void test_no_command_is_blamed_for_what_an_earlier_server_saw(void **state)
{
    struct meter meter = {.inherited = true};
    struct tracked_command command = meter_command_baseline(&meter);
    struct usage usage = {.memory_kills = 3, .refused_forks = 3};
    meter_update(&meter, &usage, true, NOW);
    assert_int_equal(meter_blame(&meter, &command, true), LIMIT_NONE);
    usage.memory_kills++;
    meter_update(&meter, &usage, true, NOW);
    assert_int_equal(meter_blame(&meter, &command, true), LIMIT_MEMORY);
}

static void test_the_newest_commands_are_remembered(void **state)
{
    struct meter meter = {0};
    assert_null(meter_find_command(&meter, 0));
    for (uint32_t pid = 1; pid <= COMMANDS_TRACKED + 1; pid++)
        meter_track_command(&meter, &(struct tracked_command){.pid = pid});
    assert_null(meter_find_command(&meter, 1));
    assert_non_null(meter_find_command(&meter, 2));
    meter_track_command(&meter, &(struct tracked_command){.pid = 9, .timeout_ms = 5});
    assert_int_equal(meter_find_command(&meter, 9)->timeout_ms, 5);
}

static void test_samples_are_spaced_and_bounded(void **state)
{
    autofree_meter struct meter meter = {0};
    struct usage usage = ROOMY;
    const int seconds = 5 * (SAMPLES_KEPT + 10) + 1;
    for (int second = 1; second <= seconds; second++) {
        usage.cpu_us += second == seconds ? 60000000 : 500000;
        meter_update(&meter, &usage, false, NOW + second * 1000);
        meter_sample(&meter, NOW, NOW + second * 1000, SAMPLE_INTERVAL_MS);
    }
    const struct sample *samples = (const struct sample *)meter.samples.data;
    assert_int_equal(meter.samples.length, SAMPLES_KEPT * sizeof(*samples));
    for (int age = 0; age < SAMPLES_KEPT; age++) {
        const struct sample *sample = &samples[SAMPLES_KEPT - 1 - age];
        assert_int_equal(sample->time_ms, NOW + seconds * 1000 - age * SAMPLE_INTERVAL_MS);
        assert_true(sample->cpu_percent == (age == 0 ? 100 : 25));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_limit_is_reported_when_met_but_not_again_at_once),
        cmocka_unit_test(test_a_workload_cannot_flood_the_record),
        cmocka_unit_test(test_a_burst_is_not_throttling_and_counters_do_not_reset_it),
        cmocka_unit_test(test_a_full_disk_is_reported_once_and_explains_only_failures),
        cmocka_unit_test(test_a_command_is_blamed_only_for_what_happened_while_it_ran),
        cmocka_unit_test(test_no_command_is_blamed_for_what_an_earlier_server_saw),
        cmocka_unit_test(test_the_newest_commands_are_remembered),
        cmocka_unit_test(test_samples_are_spaced_and_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
