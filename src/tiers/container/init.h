/* The sandbox's first process, from its birth as the host's root until it becomes the agent. */
#pragma once

#include <sched.h>

#include "base/buffer.h"
#include "tiers/cgroup.h"

/* Where each image is mounted once, for all its sandboxes to share. */
#define IMAGE_MOUNTS MOUNTS_DIRECTORY "/images"

/* Where each sandbox, in its own mount namespace, puts its root together. */
#define STAGE_IMAGE MOUNTS_DIRECTORY "/image"
#define STAGE_DISK MOUNTS_DIRECTORY "/disk"
#define STAGE_FACTS MOUNTS_DIRECTORY "/facts"
#define STAGE_DEV MOUNTS_DIRECTORY "/dev"
#define STAGE_SYS MOUNTS_DIRECTORY "/sys"
#define STAGE_PROC MOUNTS_DIRECTORY "/proc"
#define STAGE_ROOT MOUNTS_DIRECTORY "/root"

struct init_plan {
    const struct tier_host *host;
    const struct sandbox_spec *spec;
    const struct cgroup *cgroup;
    const struct buffer *filter;
    const cpu_set_t *cpus;
    uid_t first_id;
    int user_namespace;
    int cgroup_namespace;
    int diagnostics;

    /* A packet socket to the keeper. Init sends its network namespace, the agent's stream and its mount
     * namespace, and receives the mount of the facts and then that of the disk. Any packet longer than one
     * byte is a struct init_failure. The socket closes when the agent has been executed. */
    int keeper;
};

struct init_failure {
    int code;
    struct error error;
};

__attribute__((noreturn)) void init_run(const struct init_plan *plan);

/* Builds /dev, /sys and /proc, which need no disk. */
must_check int root_prepare(const struct init_plan *plan, int facts_mount, struct error *err);

/* Builds the root from the image, the disk and those three, and moves into it. */
must_check int root_enter(const struct init_plan *plan, int disk_mount, struct error *err);
