/* Each command runs under a reaper: a small process that adopts the command's orphans, so that all it started
 * can be found and killed, however it detached. The reaper ends when the command's first process does. */
#pragma once

#include "guest/spawn.h"

enum reaper_event {
    REAPER_FAILED,  /* `value` is a negative errno */
    REAPER_FORKED,  /* from the command itself, which may kill its reaper before that can say more */
    REAPER_STARTED, /* `value` is the pid */
    REAPER_EXITED,  /* `value` is the wait status */
};

struct reaper_report {
    int event;
    int value;
    struct error failure;
};

/* `ret_reports` is a non-blocking socket that yields one report in each packet. */
must_check int reaper_start(const struct spawn_plan *plan, pid_t *ret_pid, int *ret_reports,
                            struct error *err);

/* REAPER_EXITED follows when the last descendant is gone. */
void reaper_kill_tree(pid_t reaper);
