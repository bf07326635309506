#include "guest/channel.h"

#include <sys/vfs.h>

#include "guest/loop.h"
#include "wire/stream.h"

enum {
    BACKLOG_MAX = 256 * 1024,
    CREDIT_BATCH = CHANNEL_WINDOW / 4,
};

static struct stream stream;
static struct pollable stream_events;
static channel_operation *const *operation_table;
static size_t operation_table_size;
static TAILQ_HEAD(, channel) channels = TAILQ_HEAD_INITIALIZER(channels);
static size_t channel_count;
static bool waiting_for_backlog;

void channels_init(int stream_fd, channel_operation *const *operations, size_t operation_count)
{
    stream.fd = stream_events.fd = stream_fd;
    operation_table = operations;
    operation_table_size = operation_count;
}

void *channel_begin_task(struct channel *channel, const struct channel_task *task, size_t state_size)
{
    channel->state = calloc(1, state_size);
    if (channel->state)
        channel->task = task;
    return channel->state;
}

bool channel_can_send(struct channel *channel)
{
    if (channel->credit <= 0)
        return false;
    if (stream_backlog(&stream) < BACKLOG_MAX)
        return true;
    waiting_for_backlog = true;
    return false;
}

void channel_send(struct channel *channel, const void *item, size_t size)
{
    stream_send_bulk(&stream, FRAME_ITEM, channel->id, item, size);
    channel->credit -= (int64_t)(size + FRAME_OVERHEAD);
    channel->sent_items = true;
}

void channel_consume_input(struct channel *channel, size_t size)
{
    buffer_consume(&channel->input, size);
    channel->credit_owed += size;
    if (channel->credit_owed >= CREDIT_BATCH) {
        stream_send_credit(&stream, channel->id, (uint32_t)channel->credit_owed);
        channel->credit_owed = 0;
    }
}

int check_arguments(const struct reader *arguments, struct error *err)
{
    return arguments->failed ? refuse(err, -EINVAL, "the request to the agent is malformed") : 0;
}

static void free_channel(struct channel *channel)
{
    if (channel->task && channel->task->release)
        channel->task->release(channel);
    TAILQ_REMOVE(&channels, channel, link);
    channel_count--;
    buffer_free(&channel->input);
    buffer_free(&channel->result);
    free(channel->state);
    free(channel);
    /* It may have been what held a command's output back. */
    loop_wake_now();
}

static void send_failure(uint32_t id, int code, const char *message, bool after_items)
{
    autofree_buffer struct buffer payload = {0};
    put_u32(&payload, (uint32_t)-code);
    put_string(&payload, message);
    (after_items ? stream_send_bulk : stream_send_control)(&stream, FRAME_DONE, id, payload.data,
                                                           payload.length);
}

/* The server lays ENOSPC at the disk limit's door, but /dev/shm and a file's attributes run out too. */
static bool disk_has_room(void)
{
    struct statfs disk;
    return statfs("/", &disk) == 0 && disk.f_bavail * (uint64_t)disk.f_bsize >= DISK_FULL_BELOW &&
           disk.f_ffree > 0;
}

static void finish(struct channel *channel, int outcome, struct error *err)
{
    if (outcome == -ENOSPC && disk_has_room())
        outcome = -EFBIG;
    autofree_buffer struct buffer payload = {0};
    put_u32(&payload, 0);
    buffer_append(&payload, channel->result.data, channel->result.length);
    if (outcome == CHANNEL_DONE && (payload.failed || channel->result.failed))
        outcome = fail(err, -ENOMEM, "compose the answer");

    if (outcome < 0)
        send_failure(channel->id, outcome, err->message, channel->sent_items);
    else
        (channel->sent_items ? stream_send_bulk : stream_send_control)(&stream, FRAME_DONE, channel->id,
                                                                       payload.data, payload.length);
    free_channel(channel);
}

static void open_channel(struct frame *frame)
{
    uint8_t operation = get_u8(&frame->payload);
    if (operation >= operation_table_size || !operation_table[operation]) {
        send_failure(frame->channel, -ENOSYS, "this sandbox's agent is too old for that request", false);
        return;
    }
    struct channel *channel = channel_count < CHANNELS_MAX ? calloc(1, sizeof(*channel)) : NULL;
    if (!channel) {
        send_failure(frame->channel, -EAGAIN, "the sandbox has too many requests open", false);
        return;
    }
    channel->id = frame->channel;
    channel->credit = CHANNEL_WINDOW;
    TAILQ_INSERT_TAIL(&channels, channel, link);
    channel_count++;

    struct error err;
    int outcome = operation_table[operation](channel, &frame->payload, &err);
    if (outcome != CHANNEL_PENDING)
        finish(channel, outcome, &err);
}

/* The server that sent this knows nothing of earlier channels, and skips all that precedes the answer. */
static int answer_hello(struct frame *frame)
{
    if (frame->payload.size < HELLO_NONCE_SIZE)
        return -EPROTO;
    for (struct channel *channel = TAILQ_FIRST(&channels), *next; channel; channel = next) {
        next = TAILQ_NEXT(channel, link);
        free_channel(channel);
    }
    stream_discard_output(&stream);

    autofree_buffer struct buffer answer = {0};
    buffer_append(&answer, frame->payload.data, HELLO_NONCE_SIZE);
    put_u32(&answer, AGENT_PROTOCOL_VERSION);
    stream_send_control(&stream, FRAME_HELLO, 0, answer.data, answer.length);
    return answer.failed ? -ENOMEM : 0;
}

static int handle_frame(struct frame *frame)
{
    if (frame->type == FRAME_HELLO)
        return answer_hello(frame);
    if (frame->type == FRAME_OPEN) {
        open_channel(frame);
        return 0;
    }

    struct channel *channel;
    TAILQ_FOREACH (channel, &channels, link)
        if (channel->id == frame->channel)
            break;
    if (!channel)
        return 0; /* it ended while this frame was on its way */

    switch (frame->type) {
    case FRAME_CREDIT:
        channel->credit += get_u32(&frame->payload);
        return 0;
    case FRAME_DATA:
        buffer_append(&channel->input, frame->payload.data, frame->payload.size);
        channel->credit_owed += FRAME_OVERHEAD;
        return channel->input.failed ? -ENOMEM : 0;
    case FRAME_END:
        channel->input_ended = true;
        return 0;
    case FRAME_CANCEL:
        free_channel(channel);
        return 0;
    default:
        return 0;
    }
}

int channels_receive(void)
{
    if (!stream_events.ready)
        return 0;
    int r = stream_fill(&stream);
    struct frame frame;
    size_t size;
    while (r >= 0 && (r = stream_peek(&stream, &frame, &size)) > 0) {
        r = handle_frame(&frame);
        buffer_consume(&stream.received, size);
    }
    return r;
}

int channels_step(void)
{
    waiting_for_backlog = false;
    for (struct channel *channel = TAILQ_FIRST(&channels), *next; channel; channel = next) {
        next = TAILQ_NEXT(channel, link);
        struct error err;
        int outcome = channel->task->step(channel, &err);
        if (outcome != CHANNEL_PENDING)
            finish(channel, outcome, &err);
    }

    /* Whoever went first may have filled the backlog, so another goes first next time. */
    struct channel *first = TAILQ_FIRST(&channels);
    if (waiting_for_backlog && first) {
        TAILQ_REMOVE(&channels, first, link);
        TAILQ_INSERT_TAIL(&channels, first, link);
    }
    return stream_flush(&stream);
}

void channels_prepare(void)
{
    loop_want(&stream_events, stream_backlog(&stream) > 0 ? POLLIN | POLLOUT : POLLIN);
    if (waiting_for_backlog && stream_backlog(&stream) < BACKLOG_MAX)
        loop_wake_now();
    if (channel_count == 0)
        stream_trim(&stream);

    struct channel *channel;
    TAILQ_FOREACH (channel, &channels, link)
        if (channel->task->prepare)
            channel->task->prepare(channel);
}
