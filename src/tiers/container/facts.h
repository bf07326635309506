/* What the workload is told about its machine: a small tmpfs that becomes its /sys, and whose files also
 * stand in for those of /proc that would describe the host. The keeper writes it; the sandbox sees it
 * read-only. */
#pragma once

#include <sched.h>

#include "tiers/tier.h"

/* Within that tmpfs. */
#define FACTS_PRIVATE "berm"
#define FACTS_AGENT FACTS_PRIVATE "/berm-agent"
#define FACTS_EMPTY_FILE FACTS_PRIVATE "/empty"
#define FACTS_EMPTY_DIRECTORY FACTS_PRIVATE "/void"

struct facts {
    int mount;
    cpu_set_t cpus;
    uint64_t memory_bytes;
    int64_t started_ms;
};

/* In the launcher, once. */
must_check int facts_probe(struct error *err);

/* With as many of the host's CPUs as the limit calls for, starting at a different one for each serial. */
struct facts facts_choose(const struct sandbox_spec *spec);
uint32_t facts_host_cpu_count(void);

/* Makes the mount. */
must_check int facts_create(struct facts *facts, bool unified_cgroups, struct error *err);
must_check int facts_update(const struct facts *facts, const struct usage *usage, struct error *err);
