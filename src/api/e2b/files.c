/* envd's /files: one file down, and one or several up. */
#include "api/e2b/e2b.h"
#include "api/failure.h"
#include "api/fields.h"
#include "api/transfer.h"
#include "http/multipart.h"
#include "wire/entry.h"

enum {
    FILES_IN_UPLOAD_MAX = 10000,
    STORED_LIST_SIZE_MAX = 16 << 20,
    /* Nothing but a file waits for the agent, so the rest is inflated and passed over in one go. */
    BETWEEN_FILES_SIZE_MAX = 1 << 20,
};

struct form_upload {
    struct body_reader body;
    struct multipart parts;
    struct buffer metadata;
    struct buffer stored; /* the reply so far */
    size_t files;
    size_t since_file; /* bytes that were no file's */
    size_t unsent;     /* of the part's data, at the front of the body */
    bool in_file;      /* rather than in a part that is skipped */
    bool finishing;    /* the agent has all of a file, and has not answered yet */
};

int envd_download(struct call *call, struct error *err)
{
    return download_file(call, query_string(call, "username", ""), query_string(call, "path", ""), err);
}

static int read_metadata(const struct call *call, struct buffer *metadata, struct error *err)
{
    size_t size = 0;
    const char *name, *value;
    for (size_t i = 0; http_header_at(call->exchange, i, &name, &value); i++) {
        const char *key = after_prefix(name, "x-metadata-");
        if (!key)
            continue;
        size += strlen(key) + strlen(value);
        if (!*key || size > FILE_METADATA_SIZE_MAX)
            return refuse(err, -EINVAL, "metadata needs a key, and may take %d bytes in all",
                          FILE_METADATA_SIZE_MAX);
        put_string(metadata, key);
        put_string(metadata, value);
    }
    return metadata->failed ? fail(err, -ENOMEM, "read the metadata") : 0;
}

static int read_stored(struct reader *result, json_t **ret_stored, struct error *err)
{
    struct entry entry = get_entry(result);
    if (result->failed)
        return malformed_answer(err);
    *ret_stored = json_pack("{so so ss so*}", "name", json_lossy_string(basename(entry.path)), "path",
                            json_lossy_string(entry.path), "type", "file", "metadata",
                            envd_describe_metadata(entry.metadata));
    return 0;
}

static int on_single_stored(struct call *call, struct reader *result, struct error *err)
{
    json_t *stored;
    int r = read_stored(result, &stored, err);
    return r < 0 ? r : call_reply_json(call, 200, json_pack("[o]", stored), err);
}

static int upload_single(struct call *call, struct error *err)
{
    const char *path = query_string(call, "path", "");
    if (!*path)
        return refuse(err, -EINVAL, "an upload that is not a form needs 'path' in its query");
    autofree_buffer struct buffer metadata = {0};
    int r = read_metadata(call, &metadata, err);
    if (r < 0 || (r = begin_upload(call, query_string(call, "username", ""), path, MODE_UNSET, MTIME_UNSET,
                                   &metadata, on_single_stored, err)) < 0)
        return r;
    return forward_body(call, err);
}

static call_step pump_form;

static int on_part_stored(struct call *call, struct reader *result, struct error *err)
{
    struct form_upload *upload = call->state;
    autojson json_t *stored = NULL;
    int r = upload->finishing ? read_stored(result, &stored, err) : malformed_answer(err);
    if (r < 0)
        return r;
    buffer_append_string(&upload->stored, upload->stored.length ? "," : "[");
    append_json(&upload->stored, stored);
    if (upload->stored.length > STORED_LIST_SIZE_MAX)
        return refuse(err, -E2BIG, "the paths and metadata of one upload take more than %d MiB",
                      STORED_LIST_SIZE_MAX >> 20);
    upload->finishing = false;
    return pump_form(call, err);
}

static int begin_part(struct call *call, struct form_upload *upload, struct error *err)
{
    upload->in_file = string_equal(upload->parts.field_name, "file");
    if (!upload->in_file)
        return 0;
    const char *path = query_string(call, "path", "");
    if (*path && upload->files > 0)
        return refuse(err, -EINVAL,
                      "an upload with 'path' in its query takes one file; only the first was stored");
    if (!*path && !upload->parts.file_name[0])
        return refuse(err, -EINVAL, "a file needs 'path' in the query, or a filename");
    if (++upload->files > FILES_IN_UPLOAD_MAX)
        return refuse(err, -E2BIG, "one upload takes at most %d files; those before were stored",
                      FILES_IN_UPLOAD_MAX);
    return begin_upload(call, query_string(call, "username", ""), *path ? path : upload->parts.file_name,
                        MODE_UNSET, MTIME_UNSET, &upload->metadata, on_part_stored, err);
}

static int end_form(struct call *call, struct form_upload *upload, struct error *err)
{
    buffer_append_string(&upload->stored, upload->stored.length ? "]" : "[]");
    if (upload->stored.failed)
        return fail(err, -ENOMEM, "compose the reply");
    http_reply(call->exchange, 200, "application/json", upload->stored.data, upload->stored.length);
    call_finish(call);
    return 0;
}

/* Returns 1 if it made progress, and 0 if it must wait. */
static int step_form(struct call *call, struct form_upload *upload, struct error *err)
{
    struct reader bytes;
    bool last;
    int r = body_reader_peek(&upload->body, &bytes, &last, err);
    if (r < 0)
        return r;
    if (upload->unsent > 0) {
        size_t sent = upload->in_file ? agent_channel_write(&call->channel, bytes.data, upload->unsent)
                                      : upload->unsent;
        body_reader_consume(&upload->body, sent);
        upload->unsent -= sent;
        return sent > 0;
    }

    size_t consumed = 0;
    int event = multipart_next(&upload->parts, bytes.data, bytes.size, &consumed, err);
    upload->since_file = upload->in_file && event == MULTIPART_PART_END ? 0 : upload->since_file;
    upload->since_file += upload->in_file && event == MULTIPART_PART_DATA ? 0 : consumed;
    if (upload->since_file > BETWEEN_FILES_SIZE_MAX)
        return refuse(err, -E2BIG, "the form has more than %d MiB outside its parts named 'file'",
                      BETWEEN_FILES_SIZE_MAX >> 20);
    if (event == MULTIPART_PART_DATA)
        upload->unsent = consumed;
    else if (event >= 0)
        body_reader_consume(&upload->body, consumed);

    if (event == MULTIPART_NEED_MORE && consumed == 0)
        return last ? refuse(err, -EINVAL, "the form is cut short") : 0;
    if (event == MULTIPART_PART_END && upload->in_file) {
        agent_channel_end_input(&call->channel);
        upload->finishing = true;
    }
    r = event == MULTIPART_PART_BEGIN ? begin_part(call, upload, err)
        : event == MULTIPART_END      ? end_form(call, upload, err)
                                      : 0;
    return event < 0 ? -EINVAL : r < 0 ? r : 1;
}

static int pump_form(struct call *call, struct error *err)
{
    struct form_upload *upload = call->state;
    int r = 1;
    while (r > 0 && !upload->finishing && !call->over)
        r = step_form(call, upload, err);
    return r < 0 ? r : 0;
}

static void release_form(void *state)
{
    struct form_upload *upload = state;
    body_reader_release(&upload->body);
    buffer_free(&upload->metadata);
    buffer_free(&upload->stored);
}

int envd_upload(struct call *call, struct error *err)
{
    const char *type = http_header(call->exchange, "Content-Type");
    if (!type || strncasecmp(type, "multipart/", strlen("multipart/")) != 0)
        return upload_single(call, err);

    struct form_upload *upload = call_new_state(call, sizeof(*upload), release_form);
    if (!upload)
        return fail(err, -ENOMEM, "read the form");
    int r = multipart_init(&upload->parts, type, err);
    if (r < 0 || (r = body_reader_init(&upload->body, call->exchange, err)) < 0 ||
        (r = read_metadata(call, &upload->metadata, err)) < 0)
        return r;
    return call_start_pump(call, pump_form, err);
}
