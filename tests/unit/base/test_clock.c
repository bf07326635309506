#include "base/clock.h"

#include "support.h"

static void test_times_are_read_in_any_offset(void **state)
{
    static const struct {
        const char *text;
        int64_t ms;
    } rows[] = {
        {"1970-01-01T00:00:00Z", 0},
        {"1969-12-31T23:59:59.5Z", -500},
        {"2001-09-09T01:46:40.25Z", 1000000000250},
        {"2001-09-09T01:46:40.123999999999999999999Z", 1000000000123},
        {"2001-09-09T07:16:40+05:30", 1000000000000},
        {"2001-09-08T17:46:40-08:00", 1000000000000},
        {"2001-09-09t01:46:40z", 1000000000000},
        {"2000-02-29T00:00:00Z", 951782400000},
        {"2016-12-31T23:59:60Z", 1483228800000},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        int64_t ms;
        assert_row(timestamp_parse(rows[i].text, &ms) == 0 && ms == rows[i].ms, rows[i].text);
    }
}

static void test_what_is_not_a_time_is_refused(void **state)
{
    static const char *const texts[] = {
        "",
        "2027-01-31",
        "2027-01-31T09:30:00",
        "2027-01-31T09:30:00Zx",
        "2027-02-31T09:30:00Z",
        "2100-02-29T09:30:00Z",
        "2027-00-10T09:30:00Z",
        "2027-13-01T09:30:00Z",
        "2027-01-00T09:30:00Z",
        "2027-01-10T24:00:00Z",
        "2027-01-31T09:60:00Z",
        "2027-01-31T09:30:61Z",
        "27-1-3T9:3:0Z",
        " 2027-01-31T09:30:00Z",
        "2027-01-31T09:30:00.Z",
        "2027-01-31T09:30:00 Z",
        "2027-01-31T09:30:00+99:00",
        "2027-01-31T09:30:00+01:60",
        "2027-01-31T09:30:00+01:00x",
    };
    int64_t ms = 7;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_row(timestamp_parse(texts[i], &ms) == -EINVAL && ms == 7, texts[i]);
}

static void test_every_time_survives_a_round_trip(void **state)
{
    for (int i = 0; i < 10000; i++) {
        int64_t ms = (int64_t)seeded_below(253402300) * 1000000 + (int64_t)seeded_below(1000000), parsed;
        struct timestamp written = timestamp_format(ms);
        assert_row(timestamp_parse(written.text, &parsed) == 0 && parsed == ms, written.text);
    }
}

static void test_times_out_of_range_are_clamped(void **state)
{
    assert_string_equal(timestamp_format(INT64_MIN).text, "1970-01-01T00:00:00.000Z");
    assert_string_equal(timestamp_format(INT64_MAX).text, "9999-12-31T23:59:59.999Z");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_times_are_read_in_any_offset),
        cmocka_unit_test(test_what_is_not_a_time_is_refused),
        cmocka_unit_test(test_every_time_survives_a_round_trip),
        cmocka_unit_test(test_times_out_of_range_are_clamped),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
