/* envd's filesystem service. */
#include <inttypes.h>
#include <sys/stat.h>

#include "api/e2b/connect.h"
#include "api/e2b/e2b.h"
#include "api/fields.h"
#include "api/transfer.h"
#include "base/clock.h"
#include "wire/entry.h"

#define ENTRIES "{\"entries\":["
#define EVENTS "{\"events\":["

json_t *envd_describe_metadata(struct reader metadata)
{
    json_t *object = metadata.size > 0 ? json_object() : NULL;
    /* A name that is not UTF-8 cannot be a key, and is left out. */
    for (const char *name, *value; (name = list_next(&metadata)) && (value = list_next(&metadata));)
        (void)json_object_set_new(object, name, json_lossy_string(value));
    return object;
}

static void format_permissions(uint32_t mode, char text[sizeof("-rwxrwxrwx")])
{
    text[0] = (char)(S_ISDIR(mode) ? 'd' : S_ISLNK(mode) ? 'L' : '-');
    for (int i = 0; i < 9; i++)
        text[i + 1] = (char)(mode & (0400U >> i) ? "rwx"[i % 3] : '-');
    text[10] = 0;
}

static json_t *describe_entry(const struct entry *entry)
{
    bool link = S_ISLNK(entry->mode);
    const char *type = S_ISDIR(entry->followed_mode) ? "FILE_TYPE_DIRECTORY"
                       : entry->followed_mode        ? "FILE_TYPE_FILE"
                                                     : "FILE_TYPE_SYMLINK";
    char size[24];
    char permissions[sizeof("-rwxrwxrwx")];
    format_string(size, sizeof(size), "%" PRIu64, entry->size);
    format_permissions(entry->mode, permissions);
    const char *name = string_equal(entry->path, "/") ? entry->path : basename(entry->path);
    return json_pack("{so so ss ss si ss so so ss sb so* so*}", "name", json_lossy_string(name), "path",
                     json_lossy_string(entry->path), "type", type, "size", size, "mode",
                     (int)(entry->followed_mode & ACCESSPERMS), "permissions", permissions, "owner",
                     json_lossy_string(entry->owner), "group", json_lossy_string(entry->group),
                     "modifiedTime", timestamp_format(entry->modified_ms).text, "isSymlink", link,
                     "symlinkTarget", link ? json_lossy_string(entry->link_resolved) : NULL, "metadata",
                     envd_describe_metadata(entry->metadata));
}

static int reply_with_entry(struct call *call, struct reader *result, struct error *err)
{
    struct entry entry = get_entry(result);
    return result->failed
               ? malformed_answer(err)
               : call_reply_json(call, 200, json_pack("{so}", "entry", describe_entry(&entry)), err);
}

static int begin(struct call *call, const char *event, const char *field, struct buffer *arguments,
                 struct error *err)
{
    char user[NAME_SIZE];
    const char *path = "";
    int r = connect_user(call, user, err);
    if (r < 0 || (r = field_string(call->body, field, &path, err)) < 0)
        return r;
    return begin_file_request(call, event, user, path, arguments, err);
}

int envd_stat(struct call *call, struct error *err)
{
    autofree_buffer struct buffer arguments = {0};
    int r = begin(call, "file.stat", "path", &arguments, err);
    return r < 0 ? r : call_ask_agent(call, AGENT_STAT, &arguments, NULL, reply_with_entry, err);
}

int envd_make_dir(struct call *call, struct error *err)
{
    autofree_buffer struct buffer arguments = {0};
    int r = begin(call, "file.mkdir", "path", &arguments, err);
    put_u32(&arguments, MODE_UNSET);
    put_u64(&arguments, MTIME_UNSET);
    put_u8(&arguments, false);
    return r < 0 ? r : call_ask_agent(call, AGENT_MAKE_DIRECTORY, &arguments, NULL, reply_with_entry, err);
}

int envd_move(struct call *call, struct error *err)
{
    autofree_buffer struct buffer arguments = {0};
    char user[NAME_SIZE];
    const char *destination = "";
    int r = field_string(call->body, "destination", &destination, err);
    if (r < 0 || (r = connect_user(call, user, err)) < 0 ||
        (r = begin(call, NULL, "source", &arguments, err)) < 0)
        return r;
    if (strlen(destination) >= PATH_MAX)
        return refuse(err, -EINVAL, "the destination is longer than the limit of %d bytes", PATH_MAX - 1);
    put_string(&arguments, destination);
    r = call_record(call, "file.move",
                    json_pack("{ss? ss so}", "path", json_string_member(call->body, "source"), "destination",
                              destination, "user", json_lossy_string(user)),
                    err);
    return r < 0 ? r : call_ask_agent(call, AGENT_MOVE, &arguments, NULL, reply_with_entry, err);
}

int envd_remove(struct call *call, struct error *err)
{
    /* Everywhere else an empty path is the workdir, which an unset variable should not be enough to delete.
     */
    const char *path = json_string_member(call->body, "path");
    if (!path || !*path)
        return refuse(err, -EINVAL, "'path' must name what to remove");
    autofree_buffer struct buffer arguments = {0};
    int r = begin(call, "file.remove", "path", &arguments, err);
    return r < 0 ? r : call_ask_agent(call, AGENT_REMOVE, &arguments, NULL, connect_answer_empty, err);
}

static int on_listed_entry(struct call *call, struct reader *item, struct error *err)
{
    const char *relative = get_string(item);
    struct entry entry = get_entry(item);
    if (item->failed)
        return malformed_answer(err);
    if (*relative)
        return call_add_element(call, ENTRIES, describe_entry(&entry), err);
    return S_ISDIR(entry.followed_mode) ? 0
                                        : refuse(err, -ENOTDIR, "path '%s' is not a directory", entry.path);
}

static int on_listed(struct call *call, struct reader *result, struct error *err)
{
    return call_end_array(call, ENTRIES, "]}", err);
}

int envd_list_dir(struct call *call, struct error *err)
{
    autofree_buffer struct buffer arguments = {0};
    int64_t depth = 0;
    int r = field_integer(call->body, "depth", 0, UINT32_MAX, &depth, err);
    if (r < 0 || (r = begin(call, "file.list", "path", &arguments, err)) < 0)
        return r;
    put_u32(&arguments, depth ? (uint32_t)depth : 1);
    return call_ask_agent(call, AGENT_LIST_DIRECTORY, &arguments, on_listed_entry, on_listed, err);
}

static int read_change(struct reader *item, json_t **ret_event, struct error *err)
{
    static const char *const names[CHANGE_KIND_COUNT] = {"EVENT_TYPE_CREATE", "EVENT_TYPE_WRITE",
                                                         "EVENT_TYPE_REMOVE", "EVENT_TYPE_RENAME",
                                                         "EVENT_TYPE_CHMOD"};
    uint8_t kind = get_u8(item);
    const char *name = get_string(item);
    bool with_entry = item->size > 0;
    struct entry entry = with_entry ? get_entry(item) : (struct entry){0};
    if (item->failed || kind >= CHANGE_KIND_COUNT)
        return malformed_answer(err);
    *ret_event = json_pack("{so ss so*}", "name", json_lossy_string(name), "type", names[kind], "entry",
                           with_entry ? describe_entry(&entry) : NULL);
    return 0;
}

static int ask_for_watch(struct call *call, enum agent_operation operation, call_answer *on_item,
                         call_answer *on_result, struct error *err)
{
    autofree_buffer struct buffer arguments = {0};
    bool recursive = false, with_entry = false;
    int r = field_bool(call->body, "recursive", &recursive, err);
    if (r < 0 || (r = field_bool(call->body, "includeEntry", &with_entry, err)) < 0 ||
        (r = begin(call, "file.watch", "path", &arguments, err)) < 0)
        return r;
    put_u32(&arguments, (recursive ? WATCH_RECURSIVE : 0) | (with_entry ? WATCH_WITH_ENTRY : 0));
    return call_ask_agent(call, operation, &arguments, on_item, on_result, err);
}

static int send_keepalive(struct call *call, struct error *err)
{
    return connect_send(call, json_pack("{s{}}", "keepalive"), err);
}

static int on_watched_change(struct call *call, struct reader *item, struct error *err)
{
    if (!http_reply_begun(call->exchange)) {
        int r = connect_send(call, json_pack("{s{}}", "start"), err);
        return r < 0 ? r : connect_keep_alive(call, send_keepalive, err);
    }
    json_t *event;
    int r = read_change(item, &event, err);
    return r < 0 ? r : connect_send(call, json_pack("{so}", "filesystem", event), err);
}

static int on_watch_ended(struct call *call, struct reader *result, struct error *err)
{
    return connect_end_stream(call, NULL, NULL, err);
}

int envd_watch_dir(struct call *call, struct error *err)
{
    int64_t timeout_ms;
    int r = connect_timeout(call, &timeout_ms, err);
    if (r < 0 || (timeout_ms && (r = call_set_deadline(call, timeout_ms, err)) < 0))
        return r;
    return ask_for_watch(call, AGENT_WATCH, on_watched_change, on_watch_ended, err);
}

static int on_watcher_created(struct call *call, struct reader *result, struct error *err)
{
    uint32_t id = get_u32(result);
    return result->failed
               ? malformed_answer(err)
               : call_reply_json(call, 200, json_pack("{so}", "watcherId", json_sprintf("%u", id)), err);
}

int envd_create_watcher(struct call *call, struct error *err)
{
    return ask_for_watch(call, AGENT_CREATE_WATCHER, NULL, on_watcher_created, err);
}

static int ask_watcher(struct call *call, enum agent_operation operation, call_answer *on_item,
                       call_answer *on_result, struct error *err)
{
    const char *text = json_string_member(call->body, "watcherId");
    uint64_t id;
    if (!text || parse_unsigned(text, UINT32_MAX, &id) < 0)
        return refuse(err, -ENOENT, "watcher '%.50s' not found", text ? text : "");
    autofree_buffer struct buffer arguments = {0};
    put_u32(&arguments, (uint32_t)id);
    return call_ask_agent(call, operation, &arguments, on_item, on_result, err);
}

static int on_polled_change(struct call *call, struct reader *item, struct error *err)
{
    json_t *event;
    int r = read_change(item, &event, err);
    return r < 0 ? r : call_add_element(call, EVENTS, event, err);
}

static int on_polled(struct call *call, struct reader *result, struct error *err)
{
    return call_end_array(call, EVENTS, "]}", err);
}

int envd_get_watcher_events(struct call *call, struct error *err)
{
    return ask_watcher(call, AGENT_POLL_WATCHER, on_polled_change, on_polled, err);
}

int envd_remove_watcher(struct call *call, struct error *err)
{
    return ask_watcher(call, AGENT_REMOVE_WATCHER, NULL, connect_answer_empty, err);
}
