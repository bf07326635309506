#include "sandbox/meter.h"

#include <sys/param.h>

#include "wire/agent_protocol.h"

enum {
    REPORT_INTERVAL_MS = 10000,
    THROTTLE_REPORT_INTERVAL_MS = 600000,
    /* Fewer throttled periods than this are a burst, not a workload that is being held back. */
    THROTTLED_PERIODS_REPORTED = 5,
};

void meter_free(struct meter *meter)
{
    buffer_free(&meter->samples);
}

static bool disk_is_full(const struct usage *usage)
{
    return usage->disk_used > 0 && (usage->disk_free < DISK_FULL_BELOW || usage->inodes_free == 0);
}

unsigned meter_update(struct meter *meter, const struct usage *usage, bool counters_only, int64_t now_wall_ms)
{
    struct usage *latest = &meter->latest;
    const bool met[LIMIT_KIND_COUNT] = {
        [LIMIT_MEMORY] = usage->memory_kills > latest->memory_kills,
        [LIMIT_PROCESSES] = usage->refused_forks > latest->refused_forks,
        [LIMIT_DISK] = disk_is_full(usage) && !meter->disk_was_full,
        [LIMIT_CPU] = usage->throttled_periods >= latest->throttled_periods + THROTTLED_PERIODS_REPORTED,
    };
    unsigned to_report = 0;
    for (enum limit_kind kind = 0; kind < LIMIT_KIND_COUNT; kind++) {
        int64_t interval = kind == LIMIT_CPU ? THROTTLE_REPORT_INTERVAL_MS : REPORT_INTERVAL_MS;
        if (met[kind] && now_wall_ms - meter->reported_ms[kind] >= interval) {
            meter->reported_ms[kind] = now_wall_ms;
            to_report |= 1U << kind;
        }
    }

    if (meter->inherited) {
        meter->inherited = false;
        meter->inherited_memory_kills = usage->memory_kills;
        meter->inherited_refused_forks = usage->refused_forks;
    }
    meter->may_be_stale = usage->processes > 0;
    meter->disk_was_full = disk_is_full(usage);
    if (counters_only)
        memcpy(latest, usage, offsetof(struct usage, cpu_us));
    else
        *latest = *usage;
    return to_report;
}

void meter_sample(struct meter *meter, int64_t started_wall_ms, int64_t now_wall_ms, int64_t interval_ms)
{
    const struct sample *samples = (const struct sample *)meter->samples.data;
    size_t count = meter->samples.length / sizeof(*samples);
    int64_t elapsed_ms = now_wall_ms - (count > 0 ? samples[count - 1].time_ms : started_wall_ms);
    if (count > 0 && elapsed_ms < interval_ms)
        return;

    const struct usage *usage = &meter->latest;
    double capacity_us = (double)MAX(elapsed_ms, 1) * 1000 * (double)MAX(usage->cpu_count, 1);
    struct sample sample = {
        .time_ms = now_wall_ms,
        .cpu_percent = MIN(100 * (double)(usage->cpu_us - meter->sampled_cpu_us) / capacity_us, 100),
        .memory_used = usage->memory_used,
        .memory_cache = usage->memory_cache,
        .disk_used = usage->disk_used,
    };
    meter->sampled_cpu_us = usage->cpu_us;
    if (count == SAMPLES_KEPT)
        buffer_consume(&meter->samples, sizeof(sample));
    buffer_append(&meter->samples, &sample, sizeof(sample));
}

struct tracked_command meter_command_baseline(const struct meter *meter)
{
    return (struct tracked_command){.memory_kills = meter->latest.memory_kills,
                                    .refused_forks = meter->latest.refused_forks};
}

void meter_track_command(struct meter *meter, const struct tracked_command *command)
{
    meter->commands[meter->commands_started++ % COMMANDS_TRACKED] = *command;
}

struct tracked_command *meter_find_command(struct meter *meter, uint32_t pid)
{
    for (size_t age = 1; age <= MIN(meter->commands_started, COMMANDS_TRACKED); age++) {
        struct tracked_command *command =
            &meter->commands[(meter->commands_started - age) % COMMANDS_TRACKED];
        if (command->pid == pid)
            return command;
    }
    return NULL;
}

enum limit_kind meter_blame(const struct meter *meter, const struct tracked_command *command, bool failed)
{
    if (meter->latest.memory_kills > MAX(command->memory_kills, meter->inherited_memory_kills))
        return LIMIT_MEMORY;
    if (meter->latest.refused_forks > MAX(command->refused_forks, meter->inherited_refused_forks))
        return LIMIT_PROCESSES;
    return failed && meter->disk_was_full ? LIMIT_DISK : LIMIT_NONE;
}
