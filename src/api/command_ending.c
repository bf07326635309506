#include "api/command_ending.h"

#include <sys/wait.h>

#include "base/log.h"

/* The sandbox outlasts it: its end closes the channel and wakes the waiter. */
struct awaited_ending {
    struct sandbox *sandbox;
    struct tracked_command command;
    struct command_outcome outcome;
    struct agent_channel channel;
    struct waiter waiter;
    LIST_ENTRY(awaited_ending) entry;
};

static LIST_HEAD(, awaited_ending) awaited_endings;

int command_outcome_read(struct reader *result, struct command_outcome *ret_outcome)
{
    uint8_t ending = get_u8(result);
    int status = (int)(get_u32(result) & 0xffff);
    if (result->failed || ending > COMMAND_TIMED_OUT)
        return -EBADMSG;
    if (ending == COMMAND_STILL_RUNNING)
        return 0;
    *ret_outcome = (struct command_outcome){.exit_code = WIFEXITED(status) ? WEXITSTATUS(status) : -1,
                                            .signal = WIFEXITED(status) ? 0 : WTERMSIG(status),
                                            .timed_out = ending == COMMAND_TIMED_OUT};
    return 1;
}

bool command_ask_for_reading(struct sandbox *sandbox)
{
    sandbox_measure(sandbox, true);
    return sandbox->readings_heard != sandbox->readings_asked;
}

bool command_ask_for_evidence(struct sandbox *sandbox)
{
    return command_ask_for_reading(sandbox) || gateway_may_have_reports(&sandbox->registry->gateway);
}

/* Every reader of a command gets the verdict that the first one got. */
void command_judge(struct sandbox *sandbox, const struct tracked_command *command,
                   struct command_outcome *outcome)
{
    struct tracked_command *tracked = meter_find_command(&sandbox->meter, command->pid);
    if (!tracked) {
        meter_track_command(&sandbox->meter, command);
        tracked = meter_find_command(&sandbox->meter, command->pid);
    }

    bool first = !tracked->ended;
    if (first)
        tracked->limit_met = meter_blame(&sandbox->meter, tracked, outcome->exit_code != 0);
    tracked->ended = true;
    outcome->reason = outcome->timed_out ? reason_command_timed_out(tracked->timeout_ms)
                                         : reason_limit_reached(&sandbox->record, tracked->limit_met);
    if (first) {
        event_note(sandbox->registry->store, "command.end", NULL, sandbox->record.id,
                   json_pack("{sI so so so so}", "pid", (json_int_t)tracked->pid, "start_seq",
                             tracked->start_seq ? json_integer(tracked->start_seq) : json_null(), "exit_code",
                             outcome->signal ? json_null() : json_integer(outcome->exit_code), "signal",
                             outcome->signal ? json_integer(outcome->signal) : json_null(), "reason",
                             reason_to_json(&outcome->reason)));
        tracked->end_seq = store_last_row(sandbox->registry->store);
    }
    outcome->start_seq = tracked->start_seq;
    outcome->end_seq = tracked->end_seq;
}

static void stop_awaiting(struct awaited_ending *awaited)
{
    agent_channel_close(&awaited->channel);
    waiter_cancel(&awaited->waiter);
    LIST_REMOVE(awaited, entry);
    free(awaited);
}

static void on_measured(void *owner, struct sandbox *sandbox)
{
    struct awaited_ending *awaited = owner;
    command_judge(sandbox, &awaited->command, &awaited->outcome);
    stop_awaiting(awaited);
}

/* The one item announces the command. None is acknowledged, so an agent that sends more soon runs out. */
static bool on_item(void *owner, struct reader *item)
{
    return true;
}

static void on_done(void *owner, int code, const char *message, struct reader *result)
{
    struct awaited_ending *awaited = owner;
    if (code < 0 || command_outcome_read(result, &awaited->outcome) != 1)
        stop_awaiting(awaited);
    else if (command_ask_for_evidence(awaited->sandbox))
        waiter_add(awaited->sandbox, &awaited->waiter, AWAIT_EVIDENCE, on_measured, awaited);
    else
        on_measured(awaited, awaited->sandbox);
}

static int begin_awaiting(struct sandbox *sandbox, const struct tracked_command *command, struct error *err)
{
    static const struct channel_callbacks callbacks = {.on_item = on_item, .on_done = on_done};
    struct awaited_ending *awaited = calloc(1, sizeof(*awaited));
    if (!awaited)
        return fail(err, -ENOMEM, "wait for it");
    awaited->sandbox = sandbox;
    awaited->command = *command;
    LIST_INSERT_HEAD(&awaited_endings, awaited, entry);

    autofree_buffer struct buffer arguments = {0};
    put_u32(&arguments, command->pid);
    put_string(&arguments, "");
    put_u32(&arguments, COMMAND_END_ONLY);
    put_u64(&arguments, OFFSET_UNREAD);
    int r = agent_channel_open(sandbox->agent, &awaited->channel, AGENT_ATTACH, &arguments, &callbacks,
                               awaited, err);
    awaited->channel.may_idle = true;
    if (r < 0)
        stop_awaiting(awaited);
    return r;
}

void command_await_ending(struct sandbox *sandbox, const struct tracked_command *command)
{
    struct error err;
    if (begin_awaiting(sandbox, command, &err) < 0)
        log_line("sandbox %s: the end of process %u may go unrecorded: %s", sandbox->record.id, command->pid,
                 err.message);
}

void command_endings_release(void)
{
    for (struct awaited_ending *awaited = LIST_FIRST(&awaited_endings), *next; awaited; awaited = next) {
        next = LIST_NEXT(awaited, entry);
        stop_awaiting(awaited);
    }
}
