#pragma once

#include <stdbool.h>
#include <sys/types.h>

/* Sends SIGKILL once to every descendant of this process that /proc shows. */
void kill_descendants(void);

/* Reads the parent and the process group from a line of /proc/PID/stat. */
bool parse_process_stat(const char *line, pid_t *ret_parent, pid_t *ret_group);
