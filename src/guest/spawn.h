/* Turns a freshly forked process into a command. */
#pragma once

#include "guest/account.h"
#include "wire/message.h"

struct spawn_plan {
    struct account account;
    char cwd[PATH_MAX];
    struct reader argv;      /* a list, not empty */
    struct reader variables; /* a list, laid over the sandbox's */
    int stdio[3];
    bool terminal;
};

/* Returns only if it fails. */
must_check int spawn_exec(const struct spawn_plan *plan, struct error *err);
