#include "tiers/container/facts.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"

#define CPU_DIRECTORY "devices/system/cpu"

enum {
    US_IN_TICK = 10000
};

static struct {
    cpu_set_t cpus;
    struct buffer cpuinfo;
    struct buffer possible;
} host;

int facts_probe(struct error *err)
{
    if (sched_getaffinity(0, sizeof(host.cpus), &host.cpus) < 0)
        return fail_errno(err, "list the host's CPUs");
    int r = read_file_at(AT_FDCWD, "/proc/cpuinfo", 16 << 20, &host.cpuinfo);
    if (r == 0)
        r = read_file_at(AT_FDCWD, "/sys/" CPU_DIRECTORY "/possible", 4096, &host.possible);
    return r < 0 ? fail(err, r, "describe the host's CPUs") : 0;
}

uint32_t facts_host_cpu_count(void)
{
    return (uint32_t)CPU_COUNT(&host.cpus);
}

struct facts facts_choose(const struct sandbox_spec *spec)
{
    struct facts facts = {
        .mount = -1, .memory_bytes = spec->limits.memory_bytes, .started_ms = clock_boot_ms()};
    uint32_t available = facts_host_cpu_count();
    uint32_t wanted = MIN(howmany(spec->limits.millicpus, 1000), available);
    uint32_t first = (uint32_t)((uint64_t)spec->serial * wanted % available);
    for (uint32_t cpu = 0, index = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &host.cpus) && (index++ + available - first) % available < wanted)
            CPU_SET(cpu, &facts.cpus);
    return facts;
}

/* Overwrites in place, since the sandbox's mounts hold the file itself. */
static int write_fact(const struct facts *facts, const char *path, const struct buffer *text,
                      struct error *err)
{
    autoclose int fd = openat(facts->mount, path, O_WRONLY | O_CREAT | O_CLOEXEC, 0444);
    int r = text->failed ? -ENOMEM : fd < 0 ? negative_errno() : write_all(fd, text->data, text->length);
    if (r == 0 && ftruncate(fd, (off_t)text->length) < 0)
        r = negative_errno();
    return r < 0 ? fail(err, r, "write the sandbox's /sys/%s", path) : 0;
}

static void describe_cpus(const cpu_set_t *cpus, struct buffer *cpuinfo, struct buffer *online)
{
    for (const char *block = buffer_string(&host.cpuinfo); *block;) {
        const char *end = strstr(block, "\n\n");
        end = end ? end + 2 : block + strlen(block);
        const char *number = after_prefix(block, "processor\t: ");
        if (!number || CPU_ISSET(strtoul(number, NULL, 10), cpus))
            buffer_append(cpuinfo, block, (size_t)(end - block));
        block = end;
    }

    for (size_t first = 0; first < CPU_SETSIZE; first++) {
        if (!CPU_ISSET(first, cpus))
            continue;
        size_t last = first;
        while (CPU_ISSET(last + 1, cpus))
            last++;
        buffer_printf(online, "%s%zu", online->length ? "," : "", first);
        if (last > first)
            buffer_printf(online, "-%zu", last);
        first = last;
    }
    buffer_append_string(online, "\n");
}

static void describe_memory(uint64_t total, const struct usage *usage, struct buffer *text)
{
    uint64_t available = total - MIN(usage->memory_used, total);
    uint64_t cached = MIN(usage->memory_cache, available);
    const struct {
        const char *label;
        uint64_t bytes;
    } lines[] = {
        {"MemTotal:", total},
        {"MemFree:", available - cached},
        {"MemAvailable:", available},
        {"Buffers:", 0},
        {"Cached:", cached},
        {"SwapCached:", 0},
        {"Active:", total - available},
        {"Inactive:", cached},
        {"SwapTotal:", 0},
        {"SwapFree:", 0},
        {"Shmem:", 0},
        {"SReclaimable:", 0},
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        buffer_printf(text, "%-14s%11" PRIu64 " kB\n", lines[i].label, lines[i].bytes / 1024);
}

/* The sandbox's CPU time, shared evenly among its CPUs. */
static void describe_activity(const struct facts *facts, const struct usage *usage, struct buffer *text)
{
    uint64_t count = (uint64_t)CPU_COUNT(&facts->cpus);
    uint64_t elapsed = (uint64_t)(clock_boot_ms() - facts->started_ms) * 1000 / US_IN_TICK;
    uint64_t busy = usage->cpu_us / US_IN_TICK / count;
    uint64_t idle = elapsed - MIN(busy, elapsed);
    buffer_printf(text, "cpu  %" PRIu64 " 0 0 %" PRIu64 " 0 0 0 0 0 0\n", busy * count, idle * count);
    for (size_t cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET(cpu, &facts->cpus))
            buffer_printf(text, "cpu%zu %" PRIu64 " 0 0 %" PRIu64 " 0 0 0 0 0 0\n", cpu, busy, idle);
    buffer_printf(
        text, "intr 0\nctxt 0\nbtime %" PRId64 "\nprocesses 0\nprocs_running 1\nprocs_blocked 0\nsoftirq 0\n",
        (clock_wall_ms() - clock_boot_ms()) / 1000);
}

int facts_update(const struct facts *facts, const struct usage *usage, struct error *err)
{
    autofree_buffer struct buffer meminfo = {0};
    autofree_buffer struct buffer activity = {0};
    describe_memory(facts->memory_bytes, usage, &meminfo);
    describe_activity(facts, usage, &activity);
    int r = write_fact(facts, FACTS_PRIVATE "/meminfo", &meminfo, err);
    return r < 0 ? r : write_fact(facts, FACTS_PRIVATE "/stat", &activity, err);
}

static int make_folders(const struct facts *facts, bool unified_cgroups)
{
    static const char *const folders[] = {
        FACTS_PRIVATE, FACTS_EMPTY_DIRECTORY, "devices", "devices/system", CPU_DIRECTORY, "fs", "fs/cgroup"};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (mkdirat(facts->mount, folders[i], 0755) < 0)
            return negative_errno();
    for (enum controller i = 0; i < CONTROLLER_COUNT && !unified_cgroups; i++) {
        char path[32];
        format_string(path, sizeof(path), "fs/cgroup/%s", CONTROLLER_NAMES[i]);
        if (mkdirat(facts->mount, path, 0755) < 0)
            return negative_errno();
    }
    return 0;
}

int facts_create(struct facts *facts, bool unified_cgroups, struct error *err)
{
    autoclose int context = fsopen("tmpfs", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "mode", "755", 0) < 0 ||
        fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0 ||
        (facts->mount = fsmount(context, FSMOUNT_CLOEXEC, 0)) < 0)
        return fail_errno(err, "create the sandbox's /sys");
    int r = make_folders(facts, unified_cgroups);
    if (r < 0)
        return fail(err, r, "fill the sandbox's /sys");

    autofree_buffer struct buffer cpuinfo = {0};
    autofree_buffer struct buffer online = {0};
    describe_cpus(&facts->cpus, &cpuinfo, &online);
    /* `possible` stays the host's: programs size arrays by it, and index them by the CPU that they run on. */
    const struct buffer nothing = {0};
    const struct {
        const char *path;
        const struct buffer *text;
    } files[] = {
        {FACTS_AGENT, &nothing},
        {FACTS_EMPTY_FILE, &nothing},
        {FACTS_PRIVATE "/cpuinfo", &cpuinfo},
        {CPU_DIRECTORY "/online", &online},
        {CPU_DIRECTORY "/present", &online},
        {CPU_DIRECTORY "/possible", &host.possible},
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        if ((r = write_fact(facts, files[i].path, files[i].text, err)) < 0)
            return r;
    return facts_update(facts, &(struct usage){0}, err);
}
