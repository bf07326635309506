/* What every system call profile is reduced to, and its compiler. */
#pragma once

#include <seccomp.h>

#include "base/buffer.h"
#include "base/error.h"

enum {
    SYSCALL_NUMBER_COUNT = 512,
    SYSCALL_ARGUMENT_COUNT = 6,
};

/* Matches a call when all of its conditions hold. No two of them may test the same argument. */
struct syscall_rule {
    int number;
    uint32_t action;
    unsigned condition_count;
    struct scmp_arg_cmp conditions[SYSCALL_ARGUMENT_COUNT];
};

/* Of the rules that match a call, the strictest decides, and among equals the first. Numbers beyond the
 * table, which include x32's, give ENOSYS. A call through another architecture kills the process. */
struct syscall_rules {
    uint32_t unmatched[SYSCALL_NUMBER_COUNT]; /* the action when no rule matches */
    struct buffer list;                       /* of struct syscall_rule */
};

void syscall_rules_free(struct syscall_rules *rules);
#define autofree_rules __attribute__((cleanup(syscall_rules_free)))

/* By the kernel's order: kill, trap, errno, log, allow. */
bool syscall_action_is_stricter(uint32_t action, uint32_t other);

must_check int syscall_rules_add(struct syscall_rules *rules, const struct syscall_rule *rule,
                                 struct error *err);
must_check int syscall_rules_compile(const struct syscall_rules *rules, struct buffer *program,
                                     struct error *err);
