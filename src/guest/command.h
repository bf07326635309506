/* The table of commands: starting them, collecting their output, and seeing them end. */
#pragma once

#include "guest/channel.h"
#include "guest/loop.h"
#include "guest/output_log.h"

enum command_state {
    COMMAND_STARTING,
    COMMAND_RUNNING,
    COMMAND_DRAINING, /* its first process has exited; what it wrote is still being collected */
    COMMAND_ENDED,
    COMMAND_FAILED, /* it never ran */
};

struct output_source {
    struct pollable pipe;
    enum command_item stream;
    size_t left_to_drain;
};

/* A channel that is being sent a command's output. */
struct output_reader {
    struct command *command;
    uint64_t offset;
    bool holds_output; /* new output waits rather than overwrite what this reader still needs */
    bool patient;
    bool dropped;
    int64_t stalled_since; /* 0 unless it is holding output back */
    LIST_ENTRY(output_reader) link;
};

struct command {
    enum command_state state;
    pid_t pid;
    pid_t reaper; /* 0 once it has gone */
    struct pollable reports;
    int input; /* the stdin pipe or the terminal, or -1 */
    bool terminal;
    struct output_source sources[2];
    struct output_log *log;
    uint64_t sent_up_to; /* the furthest that any reader has come */
    uint64_t ended_at_offset;
    int64_t timer; /* the timeout while running, the grace while draining, then the time of the end; or 0 */
    bool timed_out;
    int wait_status;
    int failure_code;
    struct error failure;
    struct buffer description; /* tag, cwd, argv and variables, as they were asked for */
    LIST_HEAD(, output_reader) readers;
    unsigned users; /* channels that point here, and keep it from being forgotten */
    TAILQ_ENTRY(command) link;
};

/* Reads AGENT_START's arguments. */
must_check int command_start(struct reader *arguments, struct command **ret_command, uint32_t *ret_flags,
                             struct error *err);

/* Reads a selector. Finds ended commands too, the newest first. */
must_check int command_select(struct reader *arguments, struct command **ret_command, struct error *err);

/* The running command with the smallest pid above `pid`, or NULL. */
const struct command *command_after(pid_t pid);

void command_kill_tree(struct command *command);

/* The agent has reaped this process. */
void commands_child_exited(pid_t pid, int wait_status);

void commands_step(void);
void commands_prepare(void);

channel_operation operation_start, operation_attach, operation_list_commands;
channel_operation operation_input, operation_signal, operation_resize;
