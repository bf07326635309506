#include "api/transfer.h"

struct download {
    uint64_t left; /* or SIZE_UNKNOWN */
};

int begin_file_request(struct call *call, const char *event, const char *user, const char *path,
                       struct buffer *arguments, struct error *err)
{
    if (strlen(path) >= PATH_MAX || strlen(user) > NAME_LENGTH_MAX)
        return refuse(err, -EINVAL, "the path or the user is longer than its limit of %d or %d bytes",
                      PATH_MAX - 1, NAME_LENGTH_MAX);
    put_string(arguments, user);
    put_string(arguments, path);
    struct sandbox *sandbox;
    int r = call_running_sandbox(call, &sandbox, err);
    if (r < 0 || !event)
        return r;
    return call_record(call, event,
                       json_pack("{so so}", "path", json_lossy_string(path), "user", json_lossy_string(user)),
                       err);
}

static int on_file_bytes(struct call *call, struct reader *item, struct error *err)
{
    struct download *download = call->state;
    if (!http_reply_begun(call->exchange)) {
        download->left = get_u64(item);
        if (item->failed || (download->left > INT64_MAX && download->left != SIZE_UNKNOWN))
            return malformed_answer(err);
        /* A browser must not run a sandbox's file as a page of the API's origin. */
        http_reply_header(call->exchange, "X-Content-Type-Options", "nosniff");
        http_reply_begin(call->exchange, 200, "application/octet-stream",
                         download->left == SIZE_UNKNOWN ? -1 : (int64_t)download->left);
        return 0;
    }
    if (item->size > download->left)
        return malformed_answer(err);
    if (download->left != SIZE_UNKNOWN)
        download->left -= item->size;
    http_reply_write(call->exchange, item->data, item->size);
    return 0;
}

static int on_file_end(struct call *call, struct reader *result, struct error *err)
{
    const struct download *download = call->state;
    if (!http_reply_begun(call->exchange) || (download->left != 0 && download->left != SIZE_UNKNOWN))
        return malformed_answer(err);
    call_end_stream(call);
    return 0;
}

int download_file(struct call *call, const char *user, const char *path, struct error *err)
{
    if (!call_new_state(call, sizeof(struct download), NULL))
        return fail(err, -ENOMEM, "read a file");
    autofree_buffer struct buffer arguments = {0};
    int r = begin_file_request(call, "file.read", user, path, &arguments, err);
    return r < 0 ? r : call_ask_agent(call, AGENT_READ_FILE, &arguments, on_file_bytes, on_file_end, err);
}

int begin_upload(struct call *call, const char *user, const char *path, uint32_t mode, uint64_t mtime,
                 const struct buffer *metadata, call_answer *on_stored, struct error *err)
{
    autofree_buffer struct buffer arguments = {0};
    int r = begin_file_request(call, "file.write", user, path, &arguments, err);
    put_u32(&arguments, mode);
    put_u64(&arguments, mtime);
    put_bytes(&arguments, metadata ? metadata->data : NULL, metadata ? metadata->length : 0);
    return r < 0 ? r : call_ask_agent(call, AGENT_WRITE_FILE, &arguments, NULL, on_stored, err);
}

static int pump_body(struct call *call, struct error *err)
{
    struct body_reader *body = call->state;
    for (;;) {
        struct reader bytes;
        bool last;
        int r = body_reader_peek(body, &bytes, &last, err);
        if (r < 0)
            return r;
        size_t sent = agent_channel_write(&call->channel, bytes.data, bytes.size);
        body_reader_consume(body, sent);
        if (last && sent == bytes.size)
            agent_channel_end_input(&call->channel);
        if (sent == 0)
            return 0;
    }
}

static void release_body(void *state)
{
    body_reader_release(state);
}

int forward_body(struct call *call, struct error *err)
{
    struct body_reader *body = call_new_state(call, sizeof(*body), release_body);
    int r = body ? body_reader_init(body, call->exchange, err) : fail(err, -ENOMEM, "read the body");
    return r < 0 ? r : call_start_pump(call, pump_body, err);
}
