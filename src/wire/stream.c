#include "wire/stream.h"

#include <endian.h>
#include <string.h>

#include "base/error.h"

enum {
    READ_SIZE = 128 * 1024,
    /* The most bulk, give or take a frame, that a control frame waits behind. */
    BULK_AHEAD_OF_CONTROL = 64 * 1024,
};

void stream_close(struct stream *stream)
{
    close_fd(&stream->fd);
    buffer_free(&stream->received);
    stream_discard_output(stream);
}

void stream_send_control(struct stream *stream, enum frame_type type, uint32_t channel, const void *payload,
                         size_t size)
{
    frame_append(&stream->sending, type, channel, payload, size);
}

void stream_send_bulk(struct stream *stream, enum frame_type type, uint32_t channel, const void *payload,
                      size_t size)
{
    bool its_turn = stream->bulk.length == 0 && stream->sending.length < BULK_AHEAD_OF_CONTROL;
    frame_append(its_turn ? &stream->sending : &stream->bulk, type, channel, payload, size);
}

void stream_send_credit(struct stream *stream, uint32_t channel, uint32_t amount)
{
    amount = htole32(amount);
    stream_send_control(stream, FRAME_CREDIT, channel, &amount, sizeof(amount));
}

void stream_send_padding(struct stream *stream)
{
    uint8_t *room = buffer_reserve(&stream->sending, FRAME_SIZE_MAX);
    if (!room)
        return;
    memset(room, 0, FRAME_SIZE_MAX);
    buffer_commit(&stream->sending, FRAME_SIZE_MAX);
}

void stream_discard_output(struct stream *stream)
{
    buffer_free(&stream->sending);
    buffer_free(&stream->bulk);
}

size_t stream_backlog(const struct stream *stream)
{
    return stream->sending.length + stream->bulk.length;
}

static void promote_bulk(struct stream *stream)
{
    while (stream->sending.length < BULK_AHEAD_OF_CONTROL) {
        struct frame frame;
        ssize_t size = frame_parse(stream->bulk.data, stream->bulk.length, &frame);
        if (size <= 0)
            return;
        buffer_append(&stream->sending, stream->bulk.data, (size_t)size);
        buffer_consume(&stream->bulk, (size_t)size);
    }
}

int stream_flush(struct stream *stream)
{
    for (;;) {
        promote_bulk(stream);
        if (stream->sending.failed || stream->bulk.failed)
            return -ENOMEM;
        if (stream->sending.length == 0)
            return 0;
        ssize_t count = write(stream->fd, stream->sending.data, stream->sending.length);
        if (count < 0)
            return errno == EAGAIN || errno == EINTR ? 0 : negative_errno();
        buffer_consume(&stream->sending, (size_t)count);
    }
}

int stream_fill(struct stream *stream)
{
    uint8_t *room = buffer_reserve(&stream->received, READ_SIZE);
    if (!room)
        return -ENOMEM;
    ssize_t count = read(stream->fd, room, READ_SIZE);
    if (count < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : negative_errno();
    buffer_commit(&stream->received, (size_t)count);
    return count == 0 ? -EPIPE : 0;
}

int stream_peek(const struct stream *stream, struct frame *ret_frame, size_t *ret_size)
{
    ssize_t size = frame_parse(stream->received.data, stream->received.length, ret_frame);
    if (size <= 0)
        return (int)size;
    *ret_size = (size_t)size;
    return 1;
}

void stream_trim(struct stream *stream)
{
    buffer_trim(&stream->received);
    buffer_trim(&stream->sending);
    buffer_trim(&stream->bulk);
}
