#include "sandbox/agent_link.h"

#include <string.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/random.h"
#include "wire/stream.h"

enum {
    ACKNOWLEDGE_BATCH = CHANNEL_WINDOW / 4,
    /* Unread by the agent: input waits above the first, requests are refused above the second, and only an
     * agent that floods us without reading can reach the third. */
    INPUT_BACKLOG_MAX = 512 * 1024,
    REQUEST_BACKLOG_MAX = 4 << 20,
    BACKLOG_MAX = 8 << 20,
    /* What may precede the agent's greeting: what it had written for the last server. */
    STALE_BYTES_MAX = 16 << 20,
    ERRNO_MAX = 4095,
};

struct agent_link {
    struct stream stream;
    struct event_base *loop;
    struct event *readable;
    struct event *writable;
    void (*on_broken)(void *owner, const char *cause);
    void *owner;
    bool broken;
    bool input_waits_for_backlog;

    struct buffer greeting; /* the start of the answer to our hello, until that has come */
    size_t stale_bytes;

    LIST_HEAD(, agent_channel) channels;
    size_t channel_count;
    uint32_t last_id;
};

static void break_link(struct agent_link *link, const char *cause)
{
    if (link->broken)
        return;
    link->broken = true;
    (void)event_del(link->readable);
    (void)event_del(link->writable);
    stream_discard_output(&link->stream);
    link->on_broken(link->owner, cause);
}

/* Later in this turn of the loop, so that several frames go out in one write. */
static void schedule_flush(struct agent_link *link)
{
    if (link->writable && !link->broken)
        event_active(link->writable, EV_WRITE, 0);
}

static struct agent_channel *find_channel(const struct agent_link *link, uint32_t id)
{
    struct agent_channel *channel;
    LIST_FOREACH (channel, &link->channels, entry)
        if (channel->id == id)
            break;
    return channel;
}

static void forget_channel(struct agent_channel *channel)
{
    LIST_REMOVE(channel, entry);
    channel->link->channel_count--;
    channel->link = NULL;
}

/* By id, since a callback may close any channel. */
static void offer_room(struct agent_link *link)
{
    uint32_t ids[CHANNELS_MAX];
    size_t count = 0;
    struct agent_channel *channel;
    LIST_FOREACH (channel, &link->channels, entry)
        if (channel->sending_input && channel->callbacks->on_credit)
            ids[count++] = channel->id;
    for (size_t i = 0; i < count; i++)
        if ((channel = find_channel(link, ids[i])))
            channel->callbacks->on_credit(channel->owner);
}

static void on_writable(evutil_socket_t fd, short events, void *context)
{
    struct agent_link *link = context;
    int r = stream_flush(&link->stream);
    size_t backlog = stream_backlog(&link->stream);
    if (r < 0 || backlog > BACKLOG_MAX || (backlog > 0 && event_add(link->writable, NULL) < 0)) {
        break_link(link, r < 0 ? "its stream closed" : "it stopped reading");
        return;
    }
    if (link->input_waits_for_backlog && backlog < INPUT_BACKLOG_MAX) {
        link->input_waits_for_backlog = false;
        offer_room(link);
    }
    if (link->channel_count == 0)
        stream_trim(&link->stream);
}

static bool handle_done(struct agent_channel *channel, struct reader *payload)
{
    uint32_t code = get_u32(payload);
    const char *message = code ? get_string(payload) : NULL;
    if (payload->failed || code > ERRNO_MAX || code == SANDBOX_GONE)
        return false;
    forget_channel(channel);
    channel->callbacks->on_done(channel->owner, -(int)code, message, code ? NULL : payload);
    return true;
}

static bool handle_frame(struct agent_link *link, struct frame *frame)
{
    if (frame->type == FRAME_VOID)
        return true;
    if (frame->type != FRAME_ITEM && frame->type != FRAME_DONE && frame->type != FRAME_CREDIT)
        return false;
    struct agent_channel *channel = find_channel(link, frame->channel);
    if (!channel)
        return true; /* cancelled while this was on its way */
    channel->last_heard_ms = clock_boot_ms();

    if (frame->type == FRAME_DONE)
        return handle_done(channel, &frame->payload);
    if (frame->type == FRAME_ITEM) {
        if (channel->unacknowledged >= CHANNEL_WINDOW || !channel->callbacks->on_item)
            return false;
        channel->unacknowledged += frame->payload.size + FRAME_OVERHEAD;
        return channel->callbacks->on_item(channel->owner, &frame->payload);
    }

    channel->send_credit += get_u32(&frame->payload);
    if (frame->payload.failed || channel->send_credit > CHANNEL_WINDOW)
        return false;
    if (channel->callbacks->on_credit)
        channel->callbacks->on_credit(channel->owner);
    return true;
}

/* Skips to the end of the greeting's nonce, or as far as it cannot be. Returns false if it never comes. */
static bool await_greeting(struct agent_link *link)
{
    struct buffer *received = &link->stream.received;
    const uint8_t *nonce = link->greeting.data;
    const uint8_t *found =
        received->length ? memmem(received->data, received->length, nonce, HELLO_NONCE_SIZE) : NULL;
    size_t before = found ? (size_t)(found - received->data) : received->length;
    size_t kept = MIN(before, FRAME_HEADER_SIZE + (found ? 0 : HELLO_NONCE_SIZE));
    buffer_consume(received, before - kept);
    link->stale_bytes += before - kept;
    if (!found)
        return link->stale_bytes < STALE_BYTES_MAX;

    struct frame frame;
    size_t size;
    int r = stream_peek(&link->stream, &frame, &size);
    if (r <= 0)
        return r == 0;
    if (frame.type != FRAME_HELLO || frame.payload.size < HELLO_NONCE_SIZE)
        return false;
    struct reader rest = {.data = frame.payload.data + HELLO_NONCE_SIZE,
                          .size = frame.payload.size - HELLO_NONCE_SIZE};
    uint32_t version = get_u32(&rest);
    buffer_consume(received, size);
    buffer_free(&link->greeting);
    return version >= 1;
}

static void on_readable(evutil_socket_t fd, short events, void *context)
{
    struct agent_link *link = context;
    if (stream_fill(&link->stream) < 0) {
        break_link(link, "its stream closed");
        return;
    }
    bool sensible = link->greeting.length == 0 || await_greeting(link);
    while (sensible && link->greeting.length == 0) {
        struct frame frame;
        size_t size;
        int r = stream_peek(&link->stream, &frame, &size);
        if (r == 0)
            break;
        sensible = r > 0 && handle_frame(link, &frame);
        if (sensible)
            buffer_consume(&link->stream.received, size);
    }
    if (!sensible)
        break_link(link, "it sent a malformed frame");
    else if (link->channel_count == 0)
        stream_trim(&link->stream);
}

struct agent_link *agent_link_new(struct event_base *loop, bool inherited,
                                  void (*on_broken)(void *owner, const char *cause), void *owner)
{
    struct agent_link *link = malloc(sizeof(*link));
    if (!link)
        return NULL;
    *link = (struct agent_link){.stream.fd = -1, .loop = loop, .on_broken = on_broken, .owner = owner};

    /* Random, so that no output which the workload left in the stream can pass for the answer. */
    uint8_t nonce[HELLO_NONCE_SIZE];
    random_bytes(nonce, sizeof(nonce));
    buffer_append(&link->greeting, nonce, sizeof(nonce));
    put_u32(&link->greeting, AGENT_PROTOCOL_VERSION);
    if (link->greeting.failed) {
        agent_link_free(link);
        return NULL;
    }
    if (inherited)
        stream_send_padding(&link->stream);
    stream_send_control(&link->stream, FRAME_HELLO, 0, link->greeting.data, link->greeting.length);
    return link;
}

int agent_link_attach(struct agent_link *link, int fd)
{
    if (link->stream.fd >= 0) {
        close_fd(&fd);
        return -EALREADY;
    }
    link->stream.fd = fd;
    link->readable = event_new(link->loop, fd, EV_READ | EV_PERSIST, on_readable, link);
    link->writable = event_new(link->loop, fd, EV_WRITE, on_writable, link);
    if (!link->readable || !link->writable || set_nonblocking(fd) < 0 || event_add(link->readable, NULL) < 0)
        return -ENOMEM;
    schedule_flush(link);
    return 0;
}

void agent_link_free(struct agent_link *link)
{
    if (!link)
        return;
    link->broken = true;
    for (struct agent_channel *channel; (channel = LIST_FIRST(&link->channels));) {
        forget_channel(channel);
        channel->callbacks->on_done(channel->owner, -SANDBOX_GONE, "the sandbox has ended", NULL);
    }
    if (link->readable)
        event_free(link->readable);
    if (link->writable)
        event_free(link->writable);
    stream_close(&link->stream);
    buffer_free(&link->greeting);
    free(link);
}

/* Not while it is we who keep the agent waiting, for credit or for input. */
static bool is_overdue(const struct agent_channel *channel, int64_t now)
{
    return !channel->may_idle && channel->unacknowledged < CHANNEL_WINDOW &&
           !(channel->sending_input && channel->send_credit > 0 && !channel->link->input_waits_for_backlog) &&
           now - channel->last_heard_ms > AGENT_SILENCE_MS;
}

void agent_link_expire(struct agent_link *link, int64_t now_boot_ms)
{
    for (struct agent_channel *channel = LIST_FIRST(&link->channels); channel;) {
        if (!is_overdue(channel, now_boot_ms)) {
            channel = LIST_NEXT(channel, entry);
            continue;
        }
        agent_channel_close(channel);
        channel->callbacks->on_done(channel->owner, -ETIMEDOUT,
                                    "the sandbox's agent did not answer within 30 s", NULL);
        channel = LIST_FIRST(&link->channels);
    }
}

int agent_channel_open(struct agent_link *link, struct agent_channel *channel, enum agent_operation operation,
                       const struct buffer *arguments, const struct channel_callbacks *callbacks, void *owner,
                       struct error *err)
{
    if (arguments->length > REQUEST_SIZE_MAX)
        return refuse(err, -E2BIG,
                      "the request's arguments and variables take more than the limit of %d bytes",
                      REQUEST_SIZE_MAX);
    if (link->channel_count == CHANNELS_MAX)
        return refuse(err, -EAGAIN, "the sandbox already has %d requests open, which is the limit",
                      CHANNELS_MAX);
    if (stream_backlog(&link->stream) > REQUEST_BACKLOG_MAX)
        return refuse(err, -EAGAIN, "the sandbox's agent is behind with earlier requests");

    autofree_buffer struct buffer request = {0};
    put_u8(&request, (uint8_t)operation);
    buffer_append(&request, arguments->data, arguments->length);
    if (arguments->failed || request.failed)
        return fail(err, -ENOMEM, "compose a request to the agent");

    do
        link->last_id++;
    while (find_channel(link, link->last_id));
    *channel = (struct agent_channel){
        .link = link,
        .callbacks = callbacks,
        .owner = owner,
        .id = link->last_id,
        .send_credit = CHANNEL_WINDOW,
        .sending_input = operation == AGENT_INPUT || operation == AGENT_WRITE_FILE,
        .last_heard_ms = clock_boot_ms(),
    };
    LIST_INSERT_HEAD(&link->channels, channel, entry);
    link->channel_count++;
    stream_send_control(&link->stream, FRAME_OPEN, channel->id, request.data, request.length);
    schedule_flush(link);
    return 0;
}

bool agent_channel_is_open(const struct agent_channel *channel)
{
    return channel->link != NULL;
}

void agent_channel_close(struct agent_channel *channel)
{
    if (!channel->link)
        return;
    stream_send_control(&channel->link->stream, FRAME_CANCEL, channel->id, NULL, 0);
    schedule_flush(channel->link);
    forget_channel(channel);
}

void agent_channel_acknowledge(struct agent_channel *channel)
{
    if (!channel->link || channel->unacknowledged < ACKNOWLEDGE_BATCH)
        return;
    stream_send_credit(&channel->link->stream, channel->id, (uint32_t)channel->unacknowledged);
    schedule_flush(channel->link);
    channel->unacknowledged = 0;
    channel->last_heard_ms = clock_boot_ms();
}

size_t agent_channel_write(struct agent_channel *channel, const uint8_t *data, size_t size)
{
    struct agent_link *link = channel->link;
    size_t sent = 0;
    while (link && channel->sending_input && sent < size && channel->send_credit > 0) {
        if (stream_backlog(&link->stream) >= INPUT_BACKLOG_MAX) {
            link->input_waits_for_backlog = true;
            break;
        }
        size_t chunk = MIN(size - sent, CHUNK_SIZE);
        stream_send_bulk(&link->stream, FRAME_DATA, channel->id, data + sent, chunk);
        schedule_flush(link);
        channel->send_credit -= (int64_t)(chunk + FRAME_OVERHEAD);
        channel->last_heard_ms = clock_boot_ms();
        sent += chunk;
    }
    return sent;
}

void agent_channel_end_input(struct agent_channel *channel)
{
    if (!channel->link || !channel->sending_input)
        return;
    channel->sending_input = false;
    channel->last_heard_ms = clock_boot_ms();
    stream_send_bulk(&channel->link->stream, FRAME_END, channel->id, NULL, 0);
    schedule_flush(channel->link);
}
