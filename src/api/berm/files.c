/* Files in berm's API, with what a faithful copy of a tree needs: modes, times, links and names in any bytes.
 */
#include <sys/stat.h>

#include "api/berm/berm.h"
#include "api/fields.h"
#include "api/transfer.h"
#include "http/url.h"
#include "wire/entry.h"

enum {
    DEPTH_MAX = 1000
};

/* The agent would take an empty one for the user's home. */
static int read_path(const struct call *call, const char **ret_path, struct error *err)
{
    *ret_path = query_string(call, "path", "");
    return **ret_path ? 0 : refuse(err, -EINVAL, "'path' is missing");
}

int berm_read_file(struct call *call, struct error *err)
{
    const char *path;
    int r = read_path(call, &path, err);
    return r < 0 ? r : download_file(call, query_string(call, "user", ""), path, err);
}

static int read_mode(const struct call *call, uint32_t *ret_mode, struct error *err)
{
    const char *text = query_string(call, "mode", NULL);
    if (!text)
        return 0;
    unsigned long mode = strtoul(text, NULL, 8);
    if (!*text || text[strspn(text, "01234567")] || mode > ALLPERMS)
        return refuse(err, -EINVAL, "'mode' must be octal, from 0 to 7777");
    *ret_mode = (uint32_t)mode;
    return 0;
}

int berm_write_file(struct call *call, struct error *err)
{
    const char *user = query_string(call, "user", "");
    const char *path;
    const char *type = query_string(call, "type", "file");
    uint32_t mode = MODE_UNSET;
    int64_t mtime = (int64_t)MTIME_UNSET;
    int r = read_path(call, &path, err);
    if (r < 0 || (r = read_mode(call, &mode, err)) < 0 ||
        (r = field_integer(call->query, "mtime", INT32_MIN, INT64_MAX, &mtime, err)) < 0)
        return r;
    if (string_equal(type, "file")) {
        r = begin_upload(call, user, path, mode, (uint64_t)mtime, NULL, answer_with_no_content, err);
        return r < 0 ? r : forward_body(call, err);
    }

    bool directory = string_equal(type, "directory");
    if (!directory && !string_equal(type, "symlink"))
        return refuse(err, -EINVAL, "'type' must be file, directory or symlink");
    autofree_buffer struct buffer arguments = {0};
    r = begin_file_request(call, directory ? "file.mkdir" : "file.symlink", user, path, &arguments, err);
    if (r < 0)
        return r;
    if (directory) {
        put_u32(&arguments, mode);
        put_u64(&arguments, (uint64_t)mtime);
        put_u8(&arguments, true);
    } else {
        put_string(&arguments, query_string(call, "target", ""));
    }
    return call_ask_agent(call, directory ? AGENT_MAKE_DIRECTORY : AGENT_MAKE_SYMLINK, &arguments, NULL,
                          answer_with_no_content, err);
}

static const char *type_name(uint32_t mode)
{
    return S_ISREG(mode) ? "file" : S_ISDIR(mode) ? "directory" : S_ISLNK(mode) ? "symlink" : "other";
}

static int on_entry(struct call *call, struct reader *item, struct error *err)
{
    const char *relative = get_string(item);
    struct entry entry = get_entry(item);
    if (item->failed)
        return malformed_answer(err);
    uint32_t mode = !*relative && entry.followed_mode ? entry.followed_mode : entry.mode;

    /* Percent-encoded text needs no JSON escapes. */
    autofree_buffer struct buffer line = {0};
    buffer_append_string(&line, "{\"path\":\"");
    url_encode(&line, relative);
    buffer_printf(&line, "\",\"type\":\"%s\",\"size\":%llu,\"mode\":%u,\"mtime\":%lld", type_name(mode),
                  (unsigned long long)entry.size, mode & ALLPERMS, (long long)(entry.modified_ms / 1000));
    if (S_ISLNK(mode)) {
        buffer_append_string(&line, ",\"target\":\"");
        url_encode(&line, entry.link_text);
        buffer_append_string(&line, "\"");
    }
    buffer_append_string(&line, "}\n");
    if (line.failed)
        return fail(err, -ENOMEM, "list a directory");
    if (!http_reply_begun(call->exchange))
        http_reply_begin(call->exchange, 200, "application/jsonl", -1);
    http_reply_write(call->exchange, line.data, line.length);
    return 0;
}

static int on_listed(struct call *call, struct reader *result, struct error *err)
{
    if (!http_reply_begun(call->exchange))
        return malformed_answer(err);
    call_end_stream(call);
    return 0;
}

int berm_list_entries(struct call *call, struct error *err)
{
    const char *path;
    int64_t depth = 1;
    autofree_buffer struct buffer arguments = {0};
    int r = read_path(call, &path, err);
    if (r < 0 || (r = field_integer(call->query, "depth", 0, DEPTH_MAX, &depth, err)) < 0 ||
        (r = begin_file_request(call, "file.list", query_string(call, "user", ""), path, &arguments, err)) <
            0)
        return r;
    put_u32(&arguments, (uint32_t)depth);
    /* A client that copies each entry as it reads it takes its time. */
    http_allow_pauses(call->exchange);
    return call_ask_agent(call, AGENT_LIST_DIRECTORY, &arguments, on_entry, on_listed, err);
}
