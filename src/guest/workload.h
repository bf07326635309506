/* What sets the workload apart from the agent, on a tier where they share a kernel: a cgroup, so that it
 * cannot starve the agent, and a system call filter. The tier hands both over on the agent's command line. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* --filter FD (a pipe that holds the program), --cgroup FD (cgroup v2: the directory),
 * and --tasks FD (cgroup v1: a `tasks` file, once for each controller). */
must_check int workload_configure(int argc, char **argv, struct error *err);

/* Runs the function in a new process, and returns once that has executed a program or exited. Until then it
 * may share the caller's memory, and may change its heap and environment. */
must_check pid_t workload_spawn(void (*become_command)(void *context), void *context);

/* The first step of that function. */
must_check int workload_enter(struct error *err);

/* The last step before exec. */
must_check int workload_install_filter(struct error *err);
