/* envd's process service: input. Decoded bytes wait in the call's `pending` for the agent's credit. */
#include "api/base64.h"
#include "api/e2b/connect.h"
#include "api/e2b/e2b.h"
#include "api/fields.h"

struct input_stream {
    struct buffer messages;
    bool started;
};

static int decode_input(struct call *call, const json_t *message, struct error *err)
{
    json_t *input = NULL;
    const char *text = "";
    int r = field_object(message, "input", &input, err);
    if (r < 0 || (r = field_string(input, "stdin", &text, err)) < 0 ||
        (r = field_string(input, "pty", &text, err)) < 0)
        return r;
    r = base64_decode(&call->pending, text);
    return r < 0 ? refuse(err, r, "the input is not base64") : 0;
}

/* True once nothing is left. */
static bool send_pending(struct call *call)
{
    buffer_consume(&call->pending,
                   agent_channel_write(&call->channel, call->pending.data, call->pending.length));
    return call->pending.length == 0;
}

static int pump_once_through(struct call *call, struct error *err)
{
    if (send_pending(call))
        agent_channel_end_input(&call->channel);
    return 0;
}

static int send_all(struct call *call, bool close_afterwards, struct error *err)
{
    struct selector selector;
    int r = envd_read_selector(call->body, &selector, err);
    if (r < 0 || (r = decode_input(call, call->body, err)) < 0 ||
        (r = command_open_input(call, &selector, close_afterwards, connect_answer_empty, err)) < 0)
        return r;
    return call_start_pump(call, pump_once_through, err);
}

int envd_send_input(struct call *call, struct error *err)
{
    return send_all(call, false, err);
}

int envd_close_stdin(struct call *call, struct error *err)
{
    return send_all(call, true, err);
}

static int on_stream_taken(struct call *call, struct reader *result, struct error *err)
{
    int r = connect_send(call, json_object(), err);
    return r < 0 ? r : connect_end_stream(call, NULL, NULL, err);
}

static int handle_message(struct call *call, const json_t *message, struct error *err)
{
    struct input_stream *stream = call->state;
    const json_t *start = json_object_get(message, "start");
    const json_t *data = json_object_get(message, "data");
    if ((start && stream->started) || (data && !stream->started))
        return refuse(err, -EINVAL, "an input stream has one start, before any data");
    if (!start)
        return data ? decode_input(call, data, err) : 0;

    struct selector selector;
    int r = envd_read_selector(start, &selector, err);
    stream->started = true;
    /* Not sooner: only from here on does the sandbox's end also end the call. */
    http_allow_pauses(call->exchange);
    return r < 0 ? r : command_open_input(call, &selector, false, on_stream_taken, err);
}

static int pump_stream(struct call *call, struct error *err)
{
    struct input_stream *stream = call->state;
    while (send_pending(call)) {
        autojson json_t *message = NULL;
        int r = connect_take_message(&stream->messages, INPUT_MESSAGE_SIZE_MAX, &message, err);
        if (r < 0 || (message && (r = handle_message(call, message, err)) < 0))
            return r;
        if (message)
            continue;

        const struct buffer *body = http_body(call->exchange);
        if (body->length > 0) {
            buffer_append(&stream->messages, body->data, body->length);
            http_body_consume(call->exchange, body->length);
            if (stream->messages.failed)
                return fail(err, -ENOMEM, "read the input");
            continue;
        }
        if (!http_body_complete(call->exchange))
            return 0;
        if (stream->messages.length > 0 || !stream->started)
            return refuse(err, -EINVAL, "the input stream is cut short");
        agent_channel_end_input(&call->channel);
        return 0;
    }
    return 0;
}

static void release_stream(void *state)
{
    struct input_stream *stream = state;
    buffer_free(&stream->messages);
}

int envd_stream_input(struct call *call, struct error *err)
{
    if (!call_new_state(call, sizeof(struct input_stream), release_stream))
        return fail(err, -ENOMEM, "read the input");
    return call_start_pump(call, pump_stream, err);
}
