/* One sandbox's cgroups.
 *
 *   berm-ID/        everything: the CPU limit, and the other limits plus an allowance for the agent
 *     agent/        the agent and its reapers (on v1 they sit in berm-ID itself)
 *     work/         the workload, under the policy's limits exactly
 *
 * So the agent can still answer when the workload has used all that it may. */
#pragma once

#include <sys/types.h>

#include "tiers/tier.h"

struct cgroup {
    const struct cgroup_host *host;
    char name[sizeof("berm-") + SANDBOX_ID_LENGTH];
    int directories[CONTROLLER_COUNT]; /* of berm-ID */
};

#define CGROUP_CLOSED                     \
    {                                     \
        .directories = { -1, -1, -1, -1 } \
    }

/* Makes berm-ID, which may hold a process until cgroup_subdivide(). */
must_check int cgroup_create(struct cgroup *cgroup, const struct cgroup_host *host,
                             const struct sandbox_spec *spec, struct error *err);

/* Makes the children. `agent_uid` may then start processes in work/. */
must_check int cgroup_subdivide(const struct cgroup *cgroup, uid_t agent_uid, struct error *err);
must_check int cgroup_set_limits(const struct cgroup *cgroup, const struct limits *limits, struct error *err);

/* False for a controller that shares its hierarchy with an earlier one. */
bool cgroup_is_distinct(const struct cgroup *cgroup, enum controller controller);
bool cgroup_has_work(const struct cgroup *cgroup, enum controller controller);

must_check int cgroup_read_counters(const struct cgroup *cgroup, struct usage *usage, struct error *err);
must_check int cgroup_read_usage(const struct cgroup *cgroup, struct usage *usage, struct error *err);

/* So that killed processes need not wait for their share of the CPU to exit. */
void cgroup_lift_cpu_limit(const struct cgroup *cgroup);

void cgroup_close(struct cgroup *cgroup);

/* Removes the cgroups that a sandbox's directory records, waiting a while for their processes to finish
 * dying. */
must_check int cgroup_destroy(int sandbox_directory, struct error *err);
