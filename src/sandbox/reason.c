#include "sandbox/reason.h"

#include <stdarg.h>
#include <stdio.h>

#include "policy/units.h"

static printf_like(4, 0) struct reason
    compose(const char *code, const char *rule, const char *limit, const char *format, va_list arguments)
{
    struct reason reason = {0};
    copy_string(reason.code, sizeof(reason.code), code);
    copy_string(reason.rule, sizeof(reason.rule), rule);
    copy_string(reason.limit, sizeof(reason.limit), limit);
    (void)vsnprintf(reason.message, sizeof(reason.message), format, arguments);
    return reason;
}

struct reason reason_make(const char *code, const char *rule, const char *limit, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct reason reason = compose(code, rule, limit, format, arguments);
    va_end(arguments);
    return reason;
}

struct reason reason_policy_refuses(const char *policy, const char *rule, const char *limit,
                                    const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    struct reason what = compose("", "", "", format, arguments);
    va_end(arguments);
    return reason_make("policy_denied", rule, limit, "refused: %.300s (policy \"%s\", %s)", what.message,
                       policy, rule);
}

struct reason reason_limit_reached(const struct sandbox_record *record, enum limit_kind kind)
{
    static const struct {
        const char *code, *rule, *effect, *noun;
        uint32_t narrowed;
    } kinds[LIMIT_KIND_COUNT] = {
        [LIMIT_MEMORY] = {"memory_limit", "limits.memory", "killed", "memory", NARROWED_MEMORY},
        [LIMIT_PROCESSES] = {"process_limit", "limits.processes", "refused", "process", 0},
        [LIMIT_DISK] = {"disk_limit", "limits.disk", "refused", "disk", 0},
        [LIMIT_CPU] = {"cpu_limit", "limits.cpus", "throttled", "CPU", NARROWED_CPUS},
    };
    if (kind == LIMIT_NONE)
        return (struct reason){0};

    const struct limits *limits = &record->limits;
    struct quantity value = kind == LIMIT_CPU
                                ? cpus_format(limits->millicpus)
                                : size_format(kind == LIMIT_DISK ? limits->disk_bytes : limits->memory_bytes);
    if (kind == LIMIT_PROCESSES)
        format_string(value.text, sizeof(value.text), "%u", limits->processes);
    return reason_make(kinds[kind].code, kinds[kind].rule, value.text,
                       "%s: %s limit %s reached (%spolicy \"%s\", %s)", kinds[kind].effect, kinds[kind].noun,
                       value.text, record->narrowed & kinds[kind].narrowed ? "as requested, within " : "",
                       record->policy, kinds[kind].rule);
}

struct reason reason_deadline_passed(const struct sandbox_record *record)
{
    if (record->deadline_ms >= record->started_ms + (int64_t)record->limits.lifetime_ms) {
        struct quantity lifetime = duration_format(record->limits.lifetime_ms);
        return reason_make("lifetime", "limits.lifetime", lifetime.text,
                           "killed: lifetime limit %s reached (policy \"%s\", limits.lifetime)",
                           lifetime.text, record->policy);
    }
    struct quantity timeout = duration_format((uint64_t)record->timeout_ms);
    return reason_make("timeout", "timeout", timeout.text, "killed: the sandbox's timeout of %s ran out",
                       timeout.text);
}

struct reason reason_command_timed_out(uint64_t timeout_ms)
{
    if (timeout_ms == 0)
        return reason_make("command_timeout", "timeout", "", "killed: the command's timeout ran out");
    struct quantity timeout = duration_format(timeout_ms);
    return reason_make("command_timeout", "timeout", timeout.text,
                       "killed: the command's timeout of %s ran out", timeout.text);
}

json_t *reason_to_json(const struct reason *reason)
{
    if (!reason->code[0])
        return json_null();
    return json_pack("{ss so so so}", "code", reason->code, "rule",
                     reason->rule[0] ? json_string(reason->rule) : json_null(), "limit",
                     reason->limit[0] ? json_lossy_string(reason->limit) : json_null(), "message",
                     json_lossy_string(reason->message));
}
