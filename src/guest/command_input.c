/* Requests that act on a running command: input, signals and the terminal's size. */
#include <signal.h>
#include <sys/ioctl.h>

#include "guest/command.h"

struct command_task {
    struct command *command;
    struct pollable writable;
    bool close_afterwards;
};

static int select_running(struct reader *arguments, struct command **ret_command, struct error *err)
{
    int r = command_select(arguments, ret_command, err);
    if (r == 0 && (*ret_command)->state != COMMAND_RUNNING)
        return refuse(err, -ESRCH, "process with pid %d not found: it has ended", (*ret_command)->pid);
    return r;
}

static void release_command(struct channel *channel)
{
    struct command_task *task = channel->state;
    task->command->users--;
}

static struct command_task *begin_command_task(struct channel *channel, const struct channel_task *kind,
                                               struct command *command)
{
    struct command_task *task = channel_begin_task(channel, kind, sizeof(*task));
    if (task) {
        task->command = command;
        command->users++;
    }
    return task;
}

static int step_input(struct channel *channel, struct error *err)
{
    struct command_task *task = channel->state;
    struct command *command = task->command;
    if (channel->input.length > 0) {
        if (command->input < 0)
            return refuse(
                err, -EPIPE,
                "process %d takes no input: it has ended, or its stdin is closed or was not asked for",
                command->pid);
        ssize_t count = write(command->input, channel->input.data, channel->input.length);
        if (count < 0 && errno != EAGAIN)
            return fail(err, -EPIPE, "write to process %d", command->pid);
        if (count > 0)
            channel_consume_input(channel, (size_t)count);
    }
    if (channel->input.length > 0 || !channel->input_ended)
        return CHANNEL_PENDING;

    /* A terminal has no end of input to give but the character that a person would type. */
    if (task->close_afterwards && command->terminal && command->input >= 0 &&
        write(command->input, "\004", 1) < 0)
        return errno == EAGAIN ? CHANNEL_PENDING : fail(err, -EPIPE, "write to process %d", command->pid);
    if (task->close_afterwards && !command->terminal)
        close_fd(&command->input);
    return CHANNEL_DONE;
}

static void prepare_input(struct channel *channel)
{
    struct command_task *task = channel->state;
    task->writable.fd = task->command->input;
    if (channel->input.length > 0 || channel->input_ended)
        loop_want(&task->writable, POLLOUT);
}

int operation_input(struct channel *channel, struct reader *arguments, struct error *err)
{
    static const struct channel_task input = {
        .step = step_input, .prepare = prepare_input, .release = release_command};
    struct command *command;
    int r = select_running(arguments, &command, err);
    bool close_afterwards = get_u8(arguments);
    if (r < 0 || (r = check_arguments(arguments, err)) < 0)
        return r;

    struct command_task *task = begin_command_task(channel, &input, command);
    if (!task)
        return fail(err, -ENOMEM, "send input");
    task->close_afterwards = close_afterwards;
    return CHANNEL_PENDING;
}

static int step_kill(struct channel *channel, struct error *err)
{
    const struct command_task *task = channel->state;
    return task->command->state == COMMAND_RUNNING ? CHANNEL_PENDING : CHANNEL_DONE;
}

int operation_signal(struct channel *channel, struct reader *arguments, struct error *err)
{
    static const struct channel_task await_death = {.step = step_kill, .release = release_command};
    struct command *command;
    int r = select_running(arguments, &command, err);
    int signal_number = (int)get_u32(arguments);
    if (r < 0 || (r = check_arguments(arguments, err)) < 0)
        return r;

    if (signal_number != SIGKILL)
        return kill(-command->pid, signal_number) < 0 ? fail_errno(err, "signal process %d", command->pid)
                                                      : CHANNEL_DONE;
    command_kill_tree(command);
    return begin_command_task(channel, &await_death, command) ? CHANNEL_PENDING
                                                              : fail(err, -ENOMEM, "await the kill");
}

int operation_resize(struct channel *channel, struct reader *arguments, struct error *err)
{
    struct command *command;
    struct winsize size = {0};
    int r = select_running(arguments, &command, err);
    size.ws_col = (unsigned short)get_u32(arguments);
    size.ws_row = (unsigned short)get_u32(arguments);
    if (r < 0 || (r = check_arguments(arguments, err)) < 0)
        return r;
    if (!command->terminal)
        return refuse(err, -EINVAL, "process %d has no terminal", command->pid);
    return ioctl(command->input, TIOCSWINSZ, &size) < 0 ? fail_errno(err, "resize the terminal")
                                                        : CHANNEL_DONE;
}
