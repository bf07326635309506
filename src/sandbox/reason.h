/* The reasons that berm gives. Their codes are public and stable, and their messages are meant for a model.
 */
#pragma once

#include "store/sandboxes.h"

enum limit_kind {
    LIMIT_NONE,
    LIMIT_MEMORY,
    LIMIT_PROCESSES,
    LIMIT_DISK,
    LIMIT_CPU,
    LIMIT_KIND_COUNT,
};

struct reason reason_make(const char *code, const char *rule, const char *limit, const char *format, ...)
    printf_like(4, 5);

/* "refused: WHAT (policy "NAME", RULE)" */
struct reason reason_policy_refuses(const char *policy, const char *rule, const char *limit,
                                    const char *format, ...) printf_like(4, 5);

struct reason reason_limit_reached(const struct sandbox_record *record, enum limit_kind kind);
struct reason reason_deadline_passed(const struct sandbox_record *record);
struct reason reason_command_timed_out(uint64_t timeout_ms);

/* JSON's null if the reason is absent. */
json_t *reason_to_json(const struct reason *reason);
