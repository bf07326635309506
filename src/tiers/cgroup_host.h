/* Where sandboxes' cgroups go: beneath the ones that the launcher was started in. */
#pragma once

#include <limits.h>
#include <stdbool.h>

#include "base/error.h"

#define CGROUP_MOUNT "/sys/fs/cgroup"

enum controller {
    CONTROLLER_MEMORY,
    CONTROLLER_PIDS,
    CONTROLLER_CPU,
    CONTROLLER_CPUACCT,
    CONTROLLER_COUNT,
};

extern const char *const CONTROLLER_NAMES[CONTROLLER_COUNT];

struct cgroup_host {
    bool unified;                             /* cgroup v2 */
    char parents[CONTROLLER_COUNT][PATH_MAX]; /* equal where controllers share a hierarchy */
};

/* On cgroup v2 this may move the caller into a leaf, and gives -EBUSY if the cgroup cannot be made ours. */
must_check int cgroup_host_claim(struct cgroup_host *ret_host, struct error *err);

/* Lets the children of a v2 cgroup be limited. Fails while it has processes of its own. */
must_check int cgroup_enable_controllers(int directory);
