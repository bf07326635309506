#include "policy/units.h"

#include <ctype.h>
#include <inttypes.h>
#include <strings.h>

#include "base/text.h"
#include "policy/mistake.h"

#define BLANKS " \t"
#define SIZE_ADVICE "write a number and a unit, such as 512MiB or 1.5GiB"
#define DURATION_ADVICE "write numbers with units (ms, s, m, h, d), such as 90s or 1h30m"
#define CPUS_ADVICE "write a number such as 2, 0.5 or 500m"

enum {
    MIB = 1 << 20,
    DECIMALS_MAX = 12,
};

/* The first spelling is the one that berm prints. */
struct unit {
    uint64_t scale;
    const char *spellings[9];
};

static const struct unit SIZE_UNITS[] = {
    {1ULL << 40, {"TiB", "T", "TB", "Ti", "terabyte", "terabytes", "tebibyte", "tebibytes"}},
    {1ULL << 30, {"GiB", "G", "GB", "Gi", "gigabyte", "gigabytes", "gibibyte", "gibibytes"}},
    {1ULL << 20, {"MiB", "M", "MB", "Mi", "megabyte", "megabytes", "mebibyte", "mebibytes"}},
    {1ULL << 10, {"KiB", "K", "KB", "Ki", "kilobyte", "kilobytes", "kibibyte", "kibibytes"}},
    {1, {"B", "byte", "bytes"}},
    {0},
};

static const struct unit DURATION_UNITS[] = {
    {86400000, {"d", "day", "days"}},
    {3600000, {"h", "hr", "hrs", "hour", "hours"}},
    {60000, {"m", "min", "mins", "minute", "minutes"}},
    {1000, {"s", "sec", "secs", "second", "seconds"}},
    {1, {"ms", "msec", "millisecond", "milliseconds"}},
    {0},
};

static const struct unit CPU_UNITS[] = {
    {1000, {"", "cpu", "cpus", "vcpu", "vcpus", "core", "cores"}},
    {1, {"m"}},
    {0},
};

/* One number with its unit, such as "1.5 GiB". */
struct term {
    uint64_t value; /* in the smallest unit, rounded down */
    uint64_t scale;
    bool exact;
};

static uint64_t find_scale(const struct unit *units, const char *word, size_t length)
{
    for (const struct unit *unit = units; unit->scale; unit++)
        for (const char *const *spelling = unit->spellings; *spelling; spelling++)
            if (strlen(*spelling) == length && strncasecmp(*spelling, word, length) == 0)
                return unit->scale;
    return 0;
}

/* Reads the term at `*cursor` and the blanks around it. Returns what is wrong with it, or NULL. */
static const char *read_term(const char **cursor, const struct unit *units, struct term *ret_term)
{
    const char *next = *cursor + strspn(*cursor, BLANKS);
    if (*next == '-')
        return "is negative";
    if (!isdigit((unsigned char)next[*next == '.']))
        return "is not understood";

    uint64_t whole = 0;
    for (; isdigit((unsigned char)*next); next++)
        if (__builtin_mul_overflow(whole, 10, &whole) || __builtin_add_overflow(whole, *next - '0', &whole))
            return "is too large";

    uint64_t numerator = 0;
    uint64_t denominator = 1;
    if (*next == '.') {
        for (size_t decimals = 0; isdigit((unsigned char)*++next); decimals++) {
            if (decimals == DECIMALS_MAX)
                return "has too many decimals";
            numerator = numerator * 10 + (uint64_t)(*next - '0');
            denominator *= 10;
        }
    }
    if (*next == ',')
        return "has a comma, which could mark either decimals or thousands";

    next += strspn(next, BLANKS);
    size_t length = 0;
    while (isalpha((unsigned char)next[length]))
        length++;
    uint64_t scale = find_scale(units, next, length);
    if (!scale)
        return length > 0 ? "has an unknown unit" : *next ? "is not understood" : "lacks a unit";

    unsigned __int128 fraction = (unsigned __int128)numerator * scale;
    unsigned __int128 value = (unsigned __int128)whole * scale + fraction / denominator;
    if (value > INT64_MAX)
        return "is too large";

    *ret_term = (struct term){.value = (uint64_t)value, .scale = scale, .exact = fraction % denominator == 0};
    *cursor = next + length + strspn(next + length, BLANKS);
    return NULL;
}

static const char *read_only_term(const char *text, const struct unit *units, struct term *ret_term)
{
    const char *problem = read_term(&text, units, ret_term);
    return problem ? problem : *text ? "is not understood" : NULL;
}

int size_parse(const char *text, uint64_t *ret_bytes, struct error *err)
{
    struct term term = {0};
    const char *problem = string_equal(text, "0") ? NULL : read_only_term(text, SIZE_UNITS, &term);
    if (problem)
        return refuse(err, -EINVAL, "%s %s; " SIZE_ADVICE, excerpt_of(text).text, problem);
    *ret_bytes = term.value;
    return 0;
}

static const char *sum_duration(const char *text, uint64_t *ret_ms)
{
    uint64_t total = 0;
    uint64_t previous_scale = UINT64_MAX;
    const char *cursor = text;
    do {
        struct term term;
        const char *problem = read_term(&cursor, DURATION_UNITS, &term);
        if (problem)
            return problem;
        if (!term.exact)
            return "is finer than a millisecond";
        if (term.scale >= previous_scale)
            return "does not go from larger units to smaller ones";
        if (previous_scale == UINT64_MAX && !*cursor && cursor[-1] == 'M')
            return "could mean minutes or months";
        total += term.value;
        if (total > INT64_MAX)
            return "is too large";
        previous_scale = term.scale;
    } while (*cursor);
    *ret_ms = total;
    return NULL;
}

int duration_parse(const char *text, uint64_t *ret_ms, struct error *err)
{
    const char *problem = sum_duration(text, ret_ms);
    return problem ? refuse(err, -EINVAL, "%s %s; " DURATION_ADVICE, excerpt_of(text).text, problem) : 0;
}

int cpus_parse(const char *text, uint32_t *ret_millicpus, struct error *err)
{
    struct term term = {0};
    const char *problem = read_only_term(text, CPU_UNITS, &term);
    if (!problem && !term.exact)
        problem = "is finer than a thousandth of a CPU";
    if (!problem && term.value > UINT32_MAX)
        problem = "is too large";
    if (problem)
        return refuse(err, -EINVAL, "%s %s; " CPUS_ADVICE, excerpt_of(text).text, problem);
    *ret_millicpus = (uint32_t)term.value;
    return 0;
}

static struct quantity format_thousandths(uint64_t thousandths, const char *unit)
{
    char fraction[8];
    format_string(fraction, sizeof(fraction), ".%03" PRIu64, thousandths % 1000);
    for (size_t length = strlen(fraction); length > 0 && strchr("0.", fraction[length - 1]);)
        fraction[--length] = 0;

    struct quantity quantity;
    format_string(quantity.text, sizeof(quantity.text), "%" PRIu64 "%s%s%s", thousandths / 1000, fraction,
                  *unit ? " " : "", unit);
    return quantity;
}

/* A whole number of MiB, as limits are, is printed exactly. Other sizes are rounded to two decimals. */
struct quantity size_format(uint64_t bytes)
{
    const struct unit *unit = SIZE_UNITS;
    while (unit->scale > 1 && (bytes < unit->scale || (bytes % MIB == 0 && bytes % (unit->scale / 4) != 0)))
        unit++;
    uint64_t hundredths = (uint64_t)(((unsigned __int128)bytes * 100 + unit->scale / 2) / unit->scale);
    return format_thousandths(hundredths * 10, unit->spellings[0]);
}

struct quantity duration_format(uint64_t ms)
{
    struct quantity quantity = {"0s"};
    size_t length = 0;
    for (const struct unit *unit = DURATION_UNITS; unit->scale; unit++) {
        if (ms < unit->scale)
            continue;
        format_string(quantity.text + length, sizeof(quantity.text) - length, "%" PRIu64 "%s",
                      ms / unit->scale, unit->spellings[0]);
        length = strlen(quantity.text);
        ms %= unit->scale;
    }
    return quantity;
}

struct quantity cpus_format(uint32_t millicpus)
{
    return format_thousandths(millicpus, "");
}
