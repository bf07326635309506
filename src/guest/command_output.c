/* Requests that read from commands: their output, and the list of them. */
#include <sys/param.h>

#include "guest/command.h"

struct output_task {
    struct output_reader reader;
    bool announced;
    bool end_only;
    uint64_t stop_offset; /* UINT64_MAX to follow */
};

static int send_item(struct channel *channel, const struct buffer *item, struct error *err)
{
    if (item->failed)
        return fail(err, -ENOMEM, "describe the command");
    channel_send(channel, item->data, item->length);
    return 0;
}

static int send_output(struct channel *channel, struct output_task *task, uint64_t stop, struct error *err)
{
    static struct buffer item;
    struct output_reader *reader = &task->reader;
    struct command *command = reader->command;
    while (reader->offset < stop && channel_can_send(channel)) {
        struct output_piece piece = output_log_read(command->log, reader->offset);
        uint64_t size = MIN(piece.size, stop - reader->offset);
        buffer_truncate(&item, 0);
        if (piece.data) {
            size = MIN(size, CHUNK_SIZE);
            put_u8(&item, piece.stream);
            buffer_append(&item, piece.data, size);
        } else {
            put_u8(&item, ITEM_GAP);
            put_u64(&item, size);
        }
        int r = send_item(channel, &item, err);
        if (r < 0) {
            buffer_free(&item);
            return r;
        }
        reader->offset += size;
        reader->stalled_since = 0;
        command->sent_up_to = MAX(command->sent_up_to, reader->offset);
    }
    return 0;
}

static int step_output(struct channel *channel, struct error *err)
{
    struct output_task *task = channel->state;
    struct output_reader *reader = &task->reader;
    const struct command *command = reader->command;
    if (command->state == COMMAND_FAILED) {
        *err = command->failure;
        return command->failure_code;
    }
    if (command->state == COMMAND_STARTING)
        return CHANNEL_PENDING;
    if (reader->dropped)
        return refuse(
            err, -AGENT_READER_STALLED,
            "the output of process %d was not being read, so this stream was dropped at byte %llu; the "
            "process goes on, and its output can be read by connecting again",
            command->pid, (unsigned long long)reader->offset);

    int r = 0;
    if (!task->announced) {
        autofree_buffer struct buffer item = {0};
        put_u8(&item, ITEM_STARTED);
        put_u32(&item, (uint32_t)command->pid);
        put_u64(&item, reader->offset);
        r = send_item(channel, &item, err);
        task->announced = true;
    }

    bool ended = command->state == COMMAND_ENDED;
    if (ended && task->stop_offset == UINT64_MAX)
        task->stop_offset = command->ended_at_offset;
    if (task->end_only)
        reader->offset = command->log->end;
    if (r == 0)
        r = send_output(channel, task, MIN(task->stop_offset, command->log->end), err);
    if (r < 0 || reader->offset < task->stop_offset)
        return r < 0 ? r : CHANNEL_PENDING;

    bool complete = ended && reader->offset >= command->ended_at_offset;
    put_u8(&channel->result, !complete            ? COMMAND_STILL_RUNNING
                             : command->timed_out ? COMMAND_TIMED_OUT
                                                  : COMMAND_EXITED);
    put_u32(&channel->result, (uint32_t)command->wait_status);
    return CHANNEL_DONE;
}

static void release_output(struct channel *channel)
{
    struct output_task *task = channel->state;
    LIST_REMOVE(&task->reader, link);
    task->reader.command->users--;
}

static int read_output(struct channel *channel, struct command *command, uint32_t flags, uint64_t offset,
                       struct error *err)
{
    static const struct channel_task output = {.step = step_output, .release = release_output};
    struct output_task *task = channel_begin_task(channel, &output, sizeof(*task));
    if (!task)
        return fail(err, -ENOMEM, "read the command's output");

    bool follow = !(flags & COMMAND_NO_FOLLOW) && command->state != COMMAND_ENDED;
    task->end_only = flags & COMMAND_END_ONLY;
    task->stop_offset = follow ? UINT64_MAX : command->log->end;
    task->reader = (struct output_reader){
        .command = command,
        .offset = MIN(offset == OFFSET_UNREAD ? command->sent_up_to : offset, command->log->end),
        .holds_output = follow && !task->end_only,
        .patient = flags & COMMAND_PATIENT,
    };
    LIST_INSERT_HEAD(&command->readers, &task->reader, link);
    command->users++;
    return CHANNEL_PENDING;
}

int operation_start(struct channel *channel, struct reader *arguments, struct error *err)
{
    struct command *command;
    uint32_t flags;
    int r = command_start(arguments, &command, &flags, err);
    return r < 0 ? r : read_output(channel, command, flags, 0, err);
}

int operation_attach(struct channel *channel, struct reader *arguments, struct error *err)
{
    struct command *command;
    int r = command_select(arguments, &command, err);
    uint32_t flags = get_u32(arguments);
    uint64_t offset = get_u64(arguments);
    if (r == 0)
        r = check_arguments(arguments, err);
    return r < 0 ? r : read_output(channel, command, flags, offset, err);
}

static int step_list(struct channel *channel, struct error *err)
{
    pid_t *last_listed = channel->state;
    for (const struct command *command; (command = command_after(*last_listed));
         *last_listed = command->pid) {
        if (!channel_can_send(channel))
            return CHANNEL_PENDING;
        autofree_buffer struct buffer item = {0};
        put_u32(&item, (uint32_t)command->pid);
        buffer_append(&item, command->description.data, command->description.length);
        int r = send_item(channel, &item, err);
        if (r < 0)
            return r;
    }
    return CHANNEL_DONE;
}

int operation_list_commands(struct channel *channel, struct reader *arguments, struct error *err)
{
    static const struct channel_task list = {.step = step_list};
    return channel_begin_task(channel, &list, sizeof(pid_t)) ? CHANNEL_PENDING
                                                             : fail(err, -ENOMEM, "list commands");
}
