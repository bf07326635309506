#include "policy/units.h"

#include "support.h"

struct reading {
    const char *text;
    uint64_t value;
};

struct refusal {
    const char *text;
    const char *cause;
};

static int parse_cpus(const char *text, uint64_t *ret_value, struct error *err)
{
    uint32_t millicpus = (uint32_t)*ret_value;
    int r = cpus_parse(text, &millicpus, err);
    *ret_value = millicpus;
    return r;
}

static void check(int (*parse)(const char *, uint64_t *, struct error *), const struct reading *readings,
                  const struct refusal *refusals)
{
    struct error err;
    for (; readings->text; readings++) {
        uint64_t value = 7;
        assert_succeeded(parse(readings->text, &value, &err), &err);
        assert_int_equal(value, readings->value);
    }
    for (; refusals->text; refusals++) {
        uint64_t value = 7;
        assert_int_equal(parse(refusals->text, &value, &err), -EINVAL);
        assert_mentions(&err, refusals->cause);
        assert_int_equal(value, 7);
    }
}

static void sizes_read_as_typed(void **state)
{
    static const struct reading readings[] = {
        {"512M", 512 * MIB},
        {"512 MiB", 512 * MIB},
        {"512mb", 512 * MIB},
        {"512Mi", 512 * MIB},
        {"512m", 512 * MIB},
        {"1.5G", 1536 * MIB},
        {".5 GB", 512 * MIB},
        {" 2 gigabytes ", 2 * GIB},
        {"4TiB", 4096 * GIB},
        {"1k", 1024},
        {"100 B", 100},
        {"0.1K", 102},
        {"0", 0},
        {0},
    };
    static const struct refusal refusals[] = {
        {"512", "lacks a unit"},
        {"1,5G", "comma"},
        {"1,024M", "comma"},
        {"-1G", "negative"},
        {"", "not understood"},
        {"G", "not understood"},
        {"1G 2M", "not understood"},
        {"1.2.3G", "not understood"},
        {"1 024M", "not understood"},
        {"1e9", "unknown unit"},
        {"5 Gbit", "unknown unit"},
        {"16777216T", "too large"},
        {"18446744073709551617B", "too large"},
        {"1.0000000000000000000001G", "decimals"},
        {"\x1b[2J", "\"\\x1b[2J\""},
        {0},
    };
    check(size_parse, readings, refusals);
}

static void durations_read_as_typed(void **state)
{
    static const struct reading readings[] = {
        {"1h30m", 5400000},
        {"1h 30m", 5400000},
        {"90 minutes", 5400000},
        {"1.5h", 5400000},
        {"1H30M", 5400000},
        {"1 hour 30 min", 5400000},
        {"2d", 172800000},
        {"1m500ms", 60500},
        {"0s", 0},
        {0},
    };
    static const struct refusal refusals[] = {
        {"3600", "lacks a unit"},
        {"1h30", "lacks a unit"},
        {"1,5h", "comma"},
        {"1:30", "not understood"},
        {"", "not understood"},
        {"1M", "minutes or months"},
        {"1 month", "unknown unit"},
        {"30m1h", "larger units"},
        {"1h1h", "larger units"},
        {"0.5ms", "finer"},
        {"-1h", "negative"},
        {"999999999999d", "too large"},
        {"106751991167d 100h", "too large"},
        {0},
    };
    check(duration_parse, readings, refusals);
}

static void cpus_read_as_typed(void **state)
{
    static const struct reading readings[] = {
        {"2", 2000}, {"2.0", 2000}, {"0.5", 500}, {".05", 50}, {"500m", 500}, {"4 cores", 4000}, {0},
    };
    static const struct refusal refusals[] = {
        {"0,5", "comma"},         {"50%", "not understood"}, {"0.0005", "finer"},
        {"4294968", "too large"}, {"two", "not understood"}, {0},
    };
    check(parse_cpus, readings, refusals);
}

static void quantities_print_plainly(void **state)
{
    assert_string_equal(size_format(256 * MIB).text, "256 MiB");
    assert_string_equal(size_format(1536 * MIB).text, "1.5 GiB");
    assert_string_equal(size_format(1025 * MIB).text, "1025 MiB");
    assert_string_equal(size_format(53 * GIB + 123456789).text, "53.11 GiB");
    assert_string_equal(size_format(UINT64_MAX).text, "16777216 TiB");
    assert_string_equal(size_format(0).text, "0 B");
    assert_string_equal(duration_format(5400000).text, "1h30m");
    assert_string_equal(duration_format(500).text, "500ms");
    assert_string_equal(duration_format(0).text, "0s");
    assert_string_equal(cpus_format(10000).text, "10");
    assert_string_equal(cpus_format(500).text, "0.5");
    assert_string_equal(cpus_format(0).text, "0");
}

static void what_is_printed_reads_back(void **state)
{
    struct error err;
    for (int round = 0; round < 20000; round++) {
        uint64_t amount = seeded_below(2ULL << seeded_below(42)) << seeded_below(2);
        uint64_t value = 0;
        assert_succeeded(duration_parse(duration_format(amount).text, &value, &err), &err);
        assert_int_equal(value, amount);
        assert_succeeded(parse_cpus(cpus_format((uint32_t)amount).text, &value, &err), &err);
        assert_int_equal(value, (uint32_t)amount);
        assert_succeeded(size_parse(size_format(amount * MIB).text, &value, &err), &err);
        assert_int_equal(value, amount * MIB);
        assert_succeeded(size_parse(size_format(amount).text, &value, &err), &err);
        assert_in_range(value, amount - amount / 100, amount + amount / 100);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(sizes_read_as_typed),        cmocka_unit_test(durations_read_as_typed),
        cmocka_unit_test(cpus_read_as_typed),         cmocka_unit_test(quantities_print_plainly),
        cmocka_unit_test(what_is_printed_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
