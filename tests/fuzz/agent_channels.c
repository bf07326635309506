/* The agent's end of the stream, with operations that touch nothing: one answers at once, one echoes its
 * input. Whatever arrives, it sends only sound frames, and a greeting releases every task. */
#include <sys/param.h>

#include "guest/channel.h"
#include "guest/loop.h"
#include "wire/stream.h"

#include "../unit/base/fixtures.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct stream server = {.fd = -1};
static int tasks;

static int step_echo(struct channel *channel, struct error *err)
{
    if (channel->input.length > 0 && channel_can_send(channel)) {
        channel_send(channel, channel->input.data, channel->input.length);
        channel_consume_input(channel, channel->input.length);
    }
    return channel->input_ended ? CHANNEL_DONE : CHANNEL_PENDING;
}

static void release_echo(struct channel *channel)
{
    tasks--;
}

static int echo(struct channel *channel, struct reader *arguments, struct error *err)
{
    static const struct channel_task task = {.step = step_echo, .release = release_echo};
    require(channel_begin_task(channel, &task, 1) && ++tasks <= CHANNELS_MAX);
    return CHANNEL_PENDING;
}

static int answer(struct channel *channel, struct reader *arguments, struct error *err)
{
    put_string(&channel->result, get_string(arguments));
    return check_arguments(arguments, err);
}

static void turn(void)
{
    require(stream_flush(&server) == 0);
    channels_prepare();
    loop_wake_now();
    require(loop_wait() == 0 && channels_receive() == 0 && channels_step() == 0 && stream_fill(&server) == 0);
}

static void exchange(void)
{
    turn();
    struct frame frame;
    for (size_t size; server.received.length > 0; buffer_consume(&server.received, size)) {
        require(stream_peek(&server, &frame, &size) == 1);
        require(frame.type == FRAME_ITEM || frame.type == FRAME_DONE || frame.type == FRAME_CREDIT);
        if (frame.type == FRAME_DONE && get_u32(&frame.payload) != 0)
            require(*get_string(&frame.payload));
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static channel_operation *const operations[] = {NULL, answer, echo};
    if (server.fd < 0) {
        int agent;
        open_pair(SOCK_STREAM, &server.fd, &agent);
        channels_init(agent, operations, COUNT_OF(operations));
    }

    /* Each frame is its type, channel and size in a byte each, and then its payload. */
    for (size_t length; size >= 3; data += 3 + length, size -= 3 + length) {
        length = MIN(data[2], size - 3);
        if (data[0] != FRAME_HELLO)
            stream_send_control(&server, data[0], data[1], data + 3, length);
        if (data[1] % 2 || stream_backlog(&server) > 4096)
            exchange();
    }
    exchange();

    stream_send_control(&server, FRAME_HELLO, 0, "sixteen bytes...", HELLO_NONCE_SIZE);
    turn();
    require(tasks == 0 && memmem(server.received.data, server.received.length, "sixteen bytes...", 16));
    buffer_truncate(&server.received, 0);
    return 0;
}
