/* How a command ended, and why. That is judged and recorded once, however many readers it has, or none. */
#pragma once

#include "sandbox/lifecycle.h"

struct command_outcome {
    int exit_code; /* -1 if a signal ended it */
    int signal;
    bool timed_out;
    struct reason reason;
    int64_t start_seq; /* or 0 if that is not known */
    int64_t end_seq;
};

/* Reads the agent's result. Returns 1 and fills in all but the reason if the command has ended, 0 if it is
 * still running, or -EBADMSG. */
must_check int command_outcome_read(struct reader *result, struct command_outcome *ret_outcome);

/* Whether a limit was met is for the keeper to say, not the guest. True if an AWAIT_READING waiter must wait
 * for its word. */
must_check bool command_ask_for_reading(struct sandbox *sandbox);

/* Likewise for an AWAIT_EVIDENCE waiter, which also hears the gateway out. */
must_check bool command_ask_for_evidence(struct sandbox *sandbox);

/* Fills in the reason and the span of its events, by the latest reading. */
void command_judge(struct sandbox *sandbox, const struct tracked_command *command,
                   struct command_outcome *outcome);

/* For a command that its starter no longer reads: judges it when it ends, and takes none of its output. */
void command_await_ending(struct sandbox *sandbox, const struct tracked_command *command);

/* Stops waiting for them all. It comes before the sandboxes are released. */
void command_endings_release(void);
