#include <stdarg.h>

#include "policy/rights_report.h"
#include "policy/units.h"

void rights_report_fail(struct rights_report *report)
{
    json_decref(move_pointer(report->changes));
}

void rights_report_add(struct rights_report *report, const char *field, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_t *right = json_vsprintf(format, arguments);
    va_end(arguments);
    json_t *change =
        json_pack("{ss ss so}", "change", report->gained ? "gained" : "lost", "field", field, "right", right);
    if (json_array_append_new(report->changes, change) < 0)
        rights_report_fail(report);
}

static void compare_isolation(struct rights_report *report, const struct rights *mine,
                              const struct rights *theirs)
{
    for (enum isolation tier = mine->policy->isolation; tier < theirs->policy->isolation; tier++)
        rights_report_add(report, "isolation", "run on the %s tier", isolation_name(tier));
}

static void compare_images(struct rights_report *report, const struct rights *mine,
                           const struct rights *theirs)
{
    const struct policy *policy = mine->policy;
    for (size_t i = 0; i < policy->image_count; i++) {
        size_t first = 0;
        while (!string_equal(policy->images[first], policy->images[i]))
            first++;
        if (first == i && !policy_allows_image(theirs->policy, policy->images[i]))
            rights_report_add(report, "images", "start from the image %s", policy->images[i]);
    }
}

static void compare_root(struct rights_report *report, const struct rights *mine, const struct rights *theirs)
{
    if (mine->policy->root && !theirs->policy->root)
        rights_report_add(report, "root", "become root inside");
}

static void compare_syscalls(struct rights_report *report, const struct rights *mine,
                             const struct rights *theirs)
{
    enum syscall_profile my_profile = mine->policy->syscalls, their_profile = theirs->policy->syscalls;
    if (my_profile == SYSCALLS_CUSTOM || their_profile == SYSCALLS_CUSTOM)
        report_extra_syscalls(report, mine->syscall_filter, theirs->syscall_filter);
    else if (my_profile == SYSCALLS_DEFAULT && their_profile == SYSCALLS_STRICT)
        rights_report_add(report, "syscalls", "the calls that default allows and strict does not");
}

static struct quantity count_format(uint64_t count)
{
    struct quantity shown;
    format_string(shown.text, sizeof(shown.text), "%llu", (unsigned long long)count);
    return shown;
}

static struct quantity millicpus_format(uint64_t millicpus)
{
    return cpus_format((uint32_t)millicpus);
}

static void compare_limits(struct rights_report *report, const struct rights *mine,
                           const struct rights *theirs)
{
    const struct limits *my = &mine->policy->limits, *their = &theirs->policy->limits;
    const struct {
        const char *field;
        uint64_t mine, theirs;
        struct quantity (*format)(uint64_t value);
    } limits[] = {
        {"limits.cpus", my->millicpus, their->millicpus, millicpus_format},
        {"limits.memory", my->memory_bytes, their->memory_bytes, size_format},
        {"limits.disk", my->disk_bytes, their->disk_bytes, size_format},
        {"limits.processes", my->processes, their->processes, count_format},
        {"limits.lifetime", my->lifetime_ms, their->lifetime_ms, duration_format},
    };
    _Static_assert(sizeof(struct limits) == 32, "compare each limit");
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        if (limits[i].mine > limits[i].theirs)
            rights_report_add(report, limits[i].field, "more than %s, up to %s",
                              limits[i].format(limits[i].theirs).text, limits[i].format(limits[i].mine).text);
}

static void compare_egress(struct rights_report *report, const struct rights *mine,
                           const struct rights *theirs)
{
    report_extra_egress(report, &mine->policy->egress, &theirs->policy->egress);
}

json_t *rights_compare(const struct rights *old, const struct rights *new)
{
    static void (*const fields[])(struct rights_report *, const struct rights *, const struct rights *) = {
        compare_isolation, compare_images, compare_root, compare_syscalls, compare_limits, compare_egress};
    struct rights_report report = {.changes = json_array()};
    for (size_t i = 0; i < COUNT_OF(fields); i++) {
        report.gained = false;
        fields[i](&report, old, new);
        report.gained = true;
        fields[i](&report, new, old);
    }
    return report.changes;
}

bool rights_widen(const json_t *changes)
{
    for (size_t i = 0; i < json_array_size(changes); i++)
        if (string_equal(json_string_member(json_array_get(changes, i), "change"), "gained"))
            return true;
    return false;
}
