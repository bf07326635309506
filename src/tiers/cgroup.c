#include "tiers/cgroup.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "wire/agent_protocol.h"

#define RECORD_NAME "cgroups"
#define AGENT_MEMORY_ALLOWANCE (UINT64_C(96) << 20)

enum {
    AGENT_PROCESS_ALLOWANCE = COMMANDS_MAX + 8,
    CPU_PERIOD_US = 100000,
    REMOVAL_WAIT_MS = 30000,
};

bool cgroup_is_distinct(const struct cgroup *cgroup, enum controller controller)
{
    for (enum controller earlier = 0; earlier < controller; earlier++)
        if (string_equal(cgroup->host->parents[earlier], cgroup->host->parents[controller]))
            return false;
    return true;
}

bool cgroup_has_work(const struct cgroup *cgroup, enum controller controller)
{
    return controller != CONTROLLER_CPUACCT && cgroup_is_distinct(cgroup, controller);
}

int cgroup_create(struct cgroup *cgroup, const struct cgroup_host *host, const struct sandbox_spec *spec,
                  struct error *err)
{
    cgroup->host = host;
    format_string(cgroup->name, sizeof(cgroup->name), "berm-%s", spec->id);

    /* The next launcher may run in another cgroup, and could not work these paths out. */
    autofree_buffer struct buffer record = {0};
    for (enum controller i = 0; i < CONTROLLER_COUNT; i++)
        if (cgroup_is_distinct(cgroup, i))
            buffer_printf(&record, "%s/%s\n", host->parents[i], cgroup->name);
    int r = record.failed ? -ENOMEM
                          : create_file_at(spec->directory, RECORD_NAME, 0600, record.data, record.length);
    if (r < 0)
        return fail(err, r, "record the sandbox's cgroups");

    for (enum controller i = 0; i < CONTROLLER_COUNT; i++) {
        char path[PATH_MAX];
        if (!format_string(path, sizeof(path), "%s/%s", host->parents[i], cgroup->name))
            return fail(err, -ENAMETOOLONG, "create a cgroup");
        if (cgroup_is_distinct(cgroup, i) && mkdir(path, 0755) < 0)
            return fail_errno(err, "create cgroup %s", path);
        cgroup->directories[i] = open_directory_at(AT_FDCWD, path);
        if (cgroup->directories[i] < 0)
            return fail(err, cgroup->directories[i], "open cgroup %s", path);
    }
    return 0;
}

struct setting {
    const char *file;
    uint64_t value;
    enum controller controller;
    bool needs_swap_accounting;
};

static int apply_settings(const struct cgroup *cgroup, const struct setting *settings, size_t count,
                          struct error *err)
{
    for (const struct setting *setting = settings; setting < settings + count; setting++) {
        int r = write_setting_at(cgroup->directories[setting->controller], setting->file, "%" PRIu64,
                                 setting->value);
        if (r < 0 && !(r == -ENOENT && setting->needs_swap_accounting))
            return fail(err, r, "set the cgroup's %s to %" PRIu64, setting->file, setting->value);
    }
    return 0;
}

int cgroup_set_limits(const struct cgroup *cgroup, const struct limits *limits, struct error *err)
{
    uint64_t memory = limits->memory_bytes;
    uint64_t quota_us = (uint64_t)limits->millicpus * (CPU_PERIOD_US / 1000);
    const struct setting common[] = {
        {"pids.max", (uint64_t)limits->processes + AGENT_PROCESS_ALLOWANCE, CONTROLLER_PIDS, false},
        {"work/pids.max", limits->processes, CONTROLLER_PIDS, false},
    };
    /* The workload's own CPU limit adds nothing to the outer one, but is where runtimes look for it. */
    const struct setting v2[] = {
        {"memory.max", memory + AGENT_MEMORY_ALLOWANCE, CONTROLLER_MEMORY, false},
        {"memory.swap.max", 0, CONTROLLER_MEMORY, true},
        {"work/memory.max", memory, CONTROLLER_MEMORY, false},
        {"cpu.max", quota_us, CONTROLLER_CPU, false},
        {"work/cpu.max", quota_us, CONTROLLER_CPU, false},
    };
    const struct setting v1[] = {
        {"memory.limit_in_bytes", memory + AGENT_MEMORY_ALLOWANCE, CONTROLLER_MEMORY, false},
        {"memory.memsw.limit_in_bytes", memory + AGENT_MEMORY_ALLOWANCE, CONTROLLER_MEMORY, true},
        {"work/memory.limit_in_bytes", memory, CONTROLLER_MEMORY, false},
        /* Version 1 counts TCP buffers apart from all other memory, and only when they have a limit. */
        {"work/memory.kmem.tcp.limit_in_bytes", memory / 4, CONTROLLER_MEMORY, false},
        {"work/memory.swappiness", 0, CONTROLLER_MEMORY, false},
        {"cpu.cfs_quota_us", quota_us, CONTROLLER_CPU, false},
        {"work/cpu.cfs_quota_us", quota_us, CONTROLLER_CPU, false},
    };
    int r = apply_settings(cgroup, common, COUNT_OF(common), err);
    if (r < 0)
        return r;
    return cgroup->host->unified ? apply_settings(cgroup, v2, COUNT_OF(v2), err)
                                 : apply_settings(cgroup, v1, COUNT_OF(v1), err);
}

int cgroup_subdivide(const struct cgroup *cgroup, uid_t agent_uid, struct error *err)
{
    int top = cgroup->directories[0];
    int r = cgroup->host->unified ? cgroup_enable_controllers(top) : 0;
    if (r < 0)
        return fail(err, r, "enable the controllers of cgroup %s", cgroup->name);
    for (enum controller i = 0; i < CONTROLLER_COUNT; i++)
        if (cgroup_has_work(cgroup, i) && mkdirat(cgroup->directories[i], "work", 0755) < 0)
            return fail_errno(err, "create the workload's cgroup");

    /* A move needs the right to write at the target and at the common ancestor. The way back stays root's. */
    if (cgroup->host->unified &&
        (mkdirat(top, "agent", 0755) < 0 || fchownat(top, "cgroup.procs", agent_uid, (gid_t)-1, 0) < 0 ||
         fchownat(top, "work/cgroup.procs", agent_uid, (gid_t)-1, 0) < 0))
        return fail_errno(err, "create the agent's cgroup");
    return 0;
}

struct reading {
    enum controller controller;
    const char *file;
    const char *key; /* that starts its line, or "" for a file of one number */
    uint64_t *value;
};

static int take_readings(const struct cgroup *cgroup, const struct reading *readings, size_t count,
                         struct error *err)
{
    autofree_buffer struct buffer text = {0};
    for (const struct reading *reading = readings; reading < readings + count; reading++) {
        if (reading == readings || !string_equal(reading->file, reading[-1].file)) {
            buffer_truncate(&text, 0);
            int r = read_file_at(cgroup->directories[reading->controller], reading->file, 65536, &text);
            if (r < 0)
                return fail(err, r, "read the cgroup's %s", reading->file);
        }
        const char *line = buffer_string(&text);
        while (line && !after_prefix(line, reading->key))
            line = (line = strchr(line, '\n')) ? line + 1 : NULL;
        if (!line)
            return refuse(err, -ENODATA, "the cgroup's %s has no '%s'", reading->file, reading->key);
        *reading->value = strtoull(line + strlen(reading->key), NULL, 10);
    }
    return 0;
}

int cgroup_read_counters(const struct cgroup *cgroup, struct usage *usage, struct error *err)
{
    /* Version 2 counts a kill in every ancestor of the victim, and version 1 only in its own cgroup. */
    uint64_t kills_beside_agent = 0;
    const struct reading readings[] = {
        {CONTROLLER_PIDS, "work/pids.events", "max ", &usage->refused_forks},
        {CONTROLLER_PIDS, "work/pids.current", "", &usage->processes},
        {CONTROLLER_MEMORY, cgroup->host->unified ? "memory.events" : "work/memory.oom_control", "oom_kill ",
         &usage->memory_kills},
        {CONTROLLER_MEMORY, "memory.oom_control", "oom_kill ", &kills_beside_agent},
    };
    int r = take_readings(cgroup, readings, COUNT_OF(readings) - cgroup->host->unified, err);
    usage->memory_kills += kills_beside_agent;
    return r;
}

int cgroup_read_usage(const struct cgroup *cgroup, struct usage *usage, struct error *err)
{
    bool unified = cgroup->host->unified;
    uint64_t charged = 0, active = 0, inactive = 0, throttled = 0;
    const struct reading readings[] = {
        {CONTROLLER_MEMORY, unified ? "work/memory.current" : "work/memory.usage_in_bytes", "", &charged},
        {CONTROLLER_MEMORY, "work/memory.stat", "active_file ", &active},
        {CONTROLLER_MEMORY, "work/memory.stat", "inactive_file ", &inactive},
        {CONTROLLER_CPU, "work/cpu.stat", "nr_throttled ", &throttled},
        {CONTROLLER_CPU, "cpu.stat", "nr_throttled ", &usage->throttled_periods},
        {CONTROLLER_CPUACCT, unified ? "cpu.stat" : "cpuacct.usage", unified ? "usage_usec " : "",
         &usage->cpu_us},
    };
    int r = take_readings(cgroup, readings, COUNT_OF(readings), err);
    if (r < 0)
        return r;
    if (!unified)
        usage->cpu_us /= 1000;
    usage->throttled_periods = MAX(usage->throttled_periods, throttled);
    usage->memory_cache = MIN(active + inactive, charged);
    usage->memory_used = charged - usage->memory_cache;
    return 0;
}

void cgroup_lift_cpu_limit(const struct cgroup *cgroup)
{
    static const char *const files[2][2] = {{"cpu.cfs_quota_us", "work/cpu.cfs_quota_us"},
                                            {"cpu.max", "work/cpu.max"}};
    bool unified = cgroup->host->unified;
    for (size_t i = 0; i < 2; i++)
        if (write_setting_at(cgroup->directories[CONTROLLER_CPU], files[unified][i], "%s",
                             unified ? "max" : "-1") < 0)
            return; /* they then die at their usual pace */
}

void cgroup_close(struct cgroup *cgroup)
{
    for (enum controller i = 0; i < CONTROLLER_COUNT; i++)
        close_fd(&cgroup->directories[i]);
}

static int remove_cgroup(const char *top, const char *child, int64_t deadline, struct error *err)
{
    char path[PATH_MAX];
    if (!format_string(path, sizeof(path), "%s%s", top, child))
        return fail(err, -ENAMETOOLONG, "remove a cgroup");
    while (rmdir(path) < 0 && errno != ENOENT) {
        if (errno != EBUSY || clock_boot_ms() > deadline)
            return fail_errno(err, "remove cgroup %s", path);
        (void)usleep(2000);
    }
    return 0;
}

int cgroup_destroy(int sandbox_directory, struct error *err)
{
    autofree_buffer struct buffer record = {0};
    int r = read_file_at(sandbox_directory, RECORD_NAME, (size_t)CONTROLLER_COUNT * PATH_MAX, &record);
    if (r < 0)
        return r == -ENOENT ? 0 : fail(err, r, "read the record of the sandbox's cgroups");

    /* A line without its end was cut short before any cgroup was made, and might name a parent. */
    int64_t deadline = clock_boot_ms() + REMOVAL_WAIT_MS;
    char *rest = (char *)record.data;
    for (const char *top; (top = strsep(&rest, "\n")) && rest;)
        if ((r = remove_cgroup(top, "/work", deadline, err)) < 0 ||
            (r = remove_cgroup(top, "/agent", deadline, err)) < 0 ||
            (r = remove_cgroup(top, "", deadline, err)) < 0)
            return r;
    return unlinkat(sandbox_directory, RECORD_NAME, 0) < 0 ? fail_errno(err, "remove the record of cgroups")
                                                           : 0;
}
