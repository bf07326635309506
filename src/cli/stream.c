#include "cli/stream.h"

#include <endian.h>
#include <string.h>

#include "cli/print.h"
#include "http/client.h"

enum {
    FRAME_STDOUT = 1,
    FRAME_STDERR = 2,
    FRAME_TERMINAL = 3,
    FRAME_START = 16,
    FRAME_GAP = 17,
    FRAME_END = 19,
    FRAME_ERROR = 20,

    FRAME_HEAD_SIZE = 5,
    PAYLOAD_SIZE_MAX = 16 * 1024 * 1024,
};

void stream_free(struct stream *stream)
{
    json_decref(move_pointer(stream->end));
    json_decref(move_pointer(stream->failure));
}

static int take_object(struct stream *stream, int kind, json_t *object, const struct stream_sink *sink,
                       struct error *err)
{
    if (!json_is_object(object))
        return refuse(err, -EBADMSG, "the command's stream has a malformed frame of kind %d", kind);
    if (kind == FRAME_ERROR) {
        stream->failure = json_incref(object);
        const char *message = json_string_member(object, "message");
        return refuse(err, -EREMOTEIO, "%s", message ? message : "the command's stream failed");
    }
    if (kind == FRAME_END)
        stream->end = json_incref(object);
    if (kind == FRAME_GAP)
        sink->on_gap(sink->context, json_integer_value(json_object_get(object, "dropped")));
    if (kind == FRAME_START && sink->on_start)
        return sink->on_start(sink->context, json_integer_value(json_object_get(object, "pid")), err);
    return 0;
}

static int take_frame(struct stream *stream, int kind, const uint8_t *payload, size_t size,
                      const struct stream_sink *sink, struct error *err)
{
    if (kind == FRAME_STDOUT || kind == FRAME_STDERR || kind == FRAME_TERMINAL)
        return sink->on_output(sink->context, kind == FRAME_STDERR ? STDERR_FILENO : STDOUT_FILENO, payload,
                               size, err);
    if (kind != FRAME_START && kind != FRAME_GAP && kind != FRAME_END && kind != FRAME_ERROR)
        return 0;
    autojson json_t *object = json_loadb((const char *)payload, size, 0, NULL);
    return take_object(stream, kind, object, sink, err);
}

int stream_feed(struct stream *stream, struct buffer *input, const struct stream_sink *sink,
                struct error *err)
{
    while (input->length >= FRAME_HEAD_SIZE && !stream->end) {
        uint32_t size;
        memcpy(&size, input->data + 1, sizeof(size));
        size = be32toh(size);
        if (size > PAYLOAD_SIZE_MAX)
            return refuse(err, -EBADMSG, "the command's stream has a frame of more than %d bytes",
                          PAYLOAD_SIZE_MAX);
        if (input->length - FRAME_HEAD_SIZE < size)
            break;
        int r = take_frame(stream, input->data[0], input->data + FRAME_HEAD_SIZE, size, sink, err);
        if (r < 0)
            return r;
        buffer_consume(input, FRAME_HEAD_SIZE + size);
    }
    return 0;
}

int stream_read(struct stream *stream, struct http_client *http, const struct stream_sink *sink,
                struct error *err)
{
    int usual_timeout_ms = http->timeout_ms;
    http->timeout_ms = -1;
    for (int more = 1; more > 0;) {
        int r = stream_feed(stream, &http->body, sink, err);
        if (r < 0)
            return r;
        if (stream->end) {
            /* The outcome is known. What is left decides only whether the connection can serve again. */
            http->timeout_ms = usual_timeout_ms;
            if (http_client_read_all(http, PAYLOAD_SIZE_MAX, err) < 0)
                http_client_close(http);
            return 0;
        }
        more = http_client_read(http, err);
        if (more < 0)
            return fail_within(err, more, "lost the command's output");
    }
    return http->body.length > 0 ? refuse(err, -EBADMSG, "the command's stream ends within a frame") : 0;
}

int stream_pass_output(void *context, int fd, const uint8_t *data, size_t size, struct error *err)
{
    int r = write_patiently(fd, data, size);
    return r < 0 ? fail(err, r, "write the command's output") : 0;
}

void stream_report_gap(void *context, json_int_t dropped)
{
    complain("%lld bytes of output are no longer stored", (long long)dropped);
}
