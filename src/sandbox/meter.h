/* What a sandbox has used, as its keeper measures it from outside, and which limits that shows it to have
 * met. */
#pragma once

#include "sandbox/reason.h"
#include "wire/keeper_protocol.h"

enum {
    SAMPLES_KEPT = 720,
    SAMPLE_INTERVAL_MS = 5000,
    COMMANDS_TRACKED = 64,
};

struct sample {
    int64_t time_ms;
    double cpu_percent; /* of the CPUs that the workload sees */
    uint64_t memory_used;
    uint64_t memory_cache;
    uint64_t disk_used;
};

/* A limit is laid at a command's door if it was met while the command ran. */
struct tracked_command {
    uint32_t pid;
    int64_t start_seq; /* of its command.start event, or 0 if that is not known */
    int64_t end_seq;   /* of its command.end event, once it has ended */
    uint64_t timeout_ms;
    uint64_t memory_kills; /* before it started */
    uint64_t refused_forks;
    bool ended;
    enum limit_kind limit_met;
};

/* A zeroed one suits a sandbox that has just started. */
struct meter {
    struct usage latest;
    bool inherited; /* from an earlier server, and not measured since */
    uint64_t inherited_memory_kills;
    uint64_t inherited_refused_forks;
    bool may_be_stale; /* something may have run since the latest reading */
    bool disk_was_full;
    int64_t reported_ms[LIMIT_KIND_COUNT];

    struct buffer samples; /* of struct sample, oldest first */
    uint64_t sampled_cpu_us;

    struct tracked_command commands[COMMANDS_TRACKED];
    size_t commands_started;
};

void meter_free(struct meter *meter);

/* Returns a bit for each enum limit_kind that is newly met, and not reported too recently to repeat. */
unsigned meter_update(struct meter *meter, const struct usage *usage, bool counters_only,
                      int64_t now_wall_ms);

/* Adds the latest full reading to the samples, unless the last one is younger than `interval_ms`. */
void meter_sample(struct meter *meter, int64_t started_wall_ms, int64_t now_wall_ms, int64_t interval_ms);

struct tracked_command meter_command_baseline(const struct meter *meter);
void meter_track_command(struct meter *meter, const struct tracked_command *command);

/* NULL if it was started too long ago, or through an earlier server. */
struct tracked_command *meter_find_command(struct meter *meter, uint32_t pid);

/* By the latest reading. A full disk is a state rather than an event, so it explains only a failure. */
enum limit_kind meter_blame(const struct meter *meter, const struct tracked_command *command, bool failed);
