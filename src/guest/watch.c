#include "guest/watch.h"

#include <fts.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "guest/describe.h"
#include "guest/file_call.h"
#include "guest/loop.h"
#include "guest/upload.h"

enum {
    WATCHERS_MAX = 64,
    DIRECTORIES_MAX = 16384, /* in one watcher */
    QUEUE_SIZE_MAX = 512 * 1024,
    WATCHED_EVENTS =
        IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVED_FROM | IN_MOVED_TO | IN_ATTRIB | IN_DELETE_SELF,
};

struct watched_directory {
    int descriptor;
    LIST_ENTRY(watched_directory) link;
    char relative[]; /* "" for the root, else with a trailing slash */
};

struct watcher {
    uint32_t id;
    uint32_t flags;
    struct file_call call;
    struct pollable inotify; /* closed once the watcher has failed */
    LIST_HEAD(, watched_directory) directories;
    size_t directory_count;
    uint32_t upload_cookie;
    struct buffer queue; /* of changes, each as counted bytes */
    int failure_code;
    struct error failure;
    LIST_ENTRY(watcher) link;
};

static LIST_HEAD(, watcher) watchers;
static size_t watcher_count;
static uint32_t last_id;

static void forget_directory(struct watcher *watcher, struct watched_directory *directory)
{
    LIST_REMOVE(directory, link);
    watcher->directory_count--;
    free(directory);
}

/* Stops watching the directory at `prefix`, which ends in a slash, and all below it. "" stops everything. */
static void forget_directories(struct watcher *watcher, const char *prefix)
{
    for (struct watched_directory *directory = LIST_FIRST(&watcher->directories), *next; directory;
         directory = next) {
        next = LIST_NEXT(directory, link);
        if (after_prefix(directory->relative, prefix)) {
            (void)inotify_rm_watch(watcher->inotify.fd, directory->descriptor);
            forget_directory(watcher, directory);
        }
    }
}

static void free_watcher(struct watcher *watcher)
{
    forget_directories(watcher, "");
    close_fd(&watcher->inotify.fd);
    buffer_free(&watcher->queue);
    LIST_REMOVE(watcher, link);
    watcher_count--;
    free(watcher);
}

static struct watched_directory *find_directory(const struct watcher *watcher, int descriptor)
{
    struct watched_directory *directory;
    LIST_FOREACH (directory, &watcher->directories, link)
        if (directory->descriptor == descriptor)
            break;
    return directory;
}

static const char *relative_to_root(const struct watcher *watcher, const char *path)
{
    path += strlen(watcher->call.path);
    return path + (*path == '/');
}

static int queue_change(struct watcher *watcher, enum change_kind kind, const char *path, struct error *err)
{
    autofree_buffer struct buffer change = {0};
    put_u8(&change, (uint8_t)kind);
    put_string(&change, relative_to_root(watcher, path));
    /* The file may be gone by now, and the change then comes without an entry. */
    if ((watcher->flags & WATCH_WITH_ENTRY) && describe_file(path, NULL, &change, err) == -ENOMEM)
        return -ENOMEM;
    if (watcher->queue.length > QUEUE_SIZE_MAX)
        return refuse(err, -ENOBUFS, "the watch on '%s' ended: more than %d KiB of changes went unread",
                      watcher->call.path, QUEUE_SIZE_MAX / 1024);
    put_bytes(&watcher->queue, change.data, change.length);
    return change.failed || watcher->queue.failed ? fail(err, -ENOMEM, "queue a change") : 0;
}

static int watch_directory(struct watcher *watcher, const char *path, struct error *err)
{
    if (watcher->directory_count == DIRECTORIES_MAX)
        return refuse(err, -E2BIG, "cannot watch more than %d directories under '%s'", DIRECTORIES_MAX,
                      watcher->call.path);
    int descriptor = inotify_add_watch(watcher->inotify.fd, path, WATCHED_EVENTS | IN_ONLYDIR);
    if (descriptor < 0 && watcher->directory_count > 0 &&
        (errno == ENOENT || errno == ENOTDIR || errno == EACCES))
        return 0;
    if (descriptor < 0)
        return errno == ENOSPC
                   ? refuse(err, -E2BIG, "cannot watch '%s': the kernel allows no more watches", path)
                   : fail_errno(err, "watch '%s'", path);
    /* Descriptors count upwards, and the newest is first. */
    const struct watched_directory *newest = LIST_FIRST(&watcher->directories);
    if (newest && descriptor <= newest->descriptor)
        return 0;

    const char *relative = relative_to_root(watcher, path);
    size_t size = strlen(relative) + sizeof("/");
    struct watched_directory *directory = malloc(sizeof(*directory) + size);
    if (!directory)
        return fail(err, -ENOMEM, "watch '%s'", path);
    directory->descriptor = descriptor;
    format_string(directory->relative, size, "%s%s", relative, *relative ? "/" : "");
    LIST_INSERT_HEAD(&watcher->directories, directory, link);
    watcher->directory_count++;
    return 0;
}

/* A directory that appears may have gained files before its watch was in place, so `announce` reports them.
 */
static int watch_tree(struct watcher *watcher, char *path, bool announce, struct error *err)
{
    char *roots[] = {path, NULL};
    FTS *tree =
        fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | (announce ? 0 : FTS_COMFOLLOW), NULL);
    if (!tree)
        return fail_errno(err, "watch '%s'", path);
    int r = 0;
    for (const FTSENT *file; r == 0 && (file = fts_read(tree));) {
        if (file->fts_info == FTS_D)
            r = watch_directory(watcher, file->fts_path, err);
        if (r == 0 && announce && file->fts_level > 0 && file->fts_info != FTS_DP)
            r = queue_change(watcher, CHANGE_CREATE, file->fts_path, err);
    }
    (void)fts_close(tree);
    return r;
}

static enum change_kind kind_of(const struct watcher *watcher, const struct inotify_event *event)
{
    if (event->mask & IN_MOVED_TO)
        return event->cookie == watcher->upload_cookie ? CHANGE_WRITE : CHANGE_CREATE;
    if (event->mask & IN_MOVED_FROM)
        return CHANGE_RENAME;
    if (event->mask & IN_CREATE)
        return CHANGE_CREATE;
    if (event->mask & IN_MODIFY)
        return CHANGE_WRITE;
    return event->mask & IN_ATTRIB ? CHANGE_CHMOD : CHANGE_REMOVE;
}

static int handle_event(struct watcher *watcher, const struct inotify_event *event, struct error *err)
{
    if (event->mask & IN_Q_OVERFLOW)
        return refuse(err, -ENOBUFS, "the watch on '%s' ended: the kernel dropped changes",
                      watcher->call.path);
    struct watched_directory *directory = find_directory(watcher, event->wd);
    if (!directory)
        return 0;
    if ((event->mask & IN_IGNORED) && !directory->relative[0])
        return refuse(err, -ENOENT, "the watch on '%s' ended: the directory was removed", watcher->call.path);
    if (event->mask & IN_IGNORED)
        forget_directory(watcher, directory);
    if (event->len == 0 || (event->mask & IN_IGNORED))
        return 0; /* about the directory itself, which its parent reports */

    /* Replacing a file through an upload shows as one write to it. */
    if (after_prefix(event->name, UPLOAD_PREFIX)) {
        if (event->mask & IN_MOVED_FROM)
            watcher->upload_cookie = event->cookie;
        return 0;
    }

    const char *root = string_equal(watcher->call.path, "/") ? "" : watcher->call.path;
    char path[PATH_MAX + 1];
    if (!format_string(path, PATH_MAX, "%s/%s%s", root, directory->relative, event->name))
        return fail(err, -ENAMETOOLONG, "report a change under '%s'", watcher->call.path);
    enum change_kind kind = kind_of(watcher, event);
    int r = queue_change(watcher, kind, path, err);
    if (r < 0 || !(event->mask & IN_ISDIR) || !(watcher->flags & WATCH_RECURSIVE))
        return r;

    if (kind == CHANGE_RENAME) {
        memcpy(path + strlen(path), "/", sizeof("/"));
        forget_directories(watcher, relative_to_root(watcher, path));
    }
    return kind == CHANGE_CREATE ? watch_tree(watcher, path, true, err) : 0;
}

static void read_events(struct watcher *watcher)
{
    __attribute__((aligned(8))) char events[16384];
    ssize_t size = watcher->inotify.fd >= 0 ? read(watcher->inotify.fd, events, sizeof(events)) : 0;
    if (size <= 0)
        return;

    ACTING_SCOPE;
    int r = file_call_enter(&watcher->call, &watcher->failure);
    for (const char *next = events; r == 0 && next < events + size;) {
        const struct inotify_event *event = (const struct inotify_event *)next;
        r = handle_event(watcher, event, &watcher->failure);
        next += sizeof(*event) + event->len;
    }
    if (r < 0) {
        watcher->failure_code = r;
        close_fd(&watcher->inotify.fd);
    }
}

void watchers_step(void)
{
    struct watcher *watcher;
    LIST_FOREACH (watcher, &watchers, link)
        if (watcher->inotify.ready)
            read_events(watcher);
}

void watchers_prepare(void)
{
    struct watcher *watcher;
    LIST_FOREACH (watcher, &watchers, link)
        loop_want(&watcher->inotify, POLLIN);
}

static int start_watching(struct watcher *watcher, struct reader *arguments, struct error *err)
{
    int r = file_call_read(arguments, &watcher->call, err);
    watcher->flags = get_u32(arguments);
    if (r < 0 || (r = check_arguments(arguments, err)) < 0)
        return r;
    watcher->inotify.fd = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (watcher->inotify.fd < 0)
        return fail_errno(err, "start a watch");

    ACTING_SCOPE;
    r = file_call_enter(&watcher->call, err);
    if (r == 0)
        r = watch_directory(watcher, watcher->call.path, err);
    if (r == 0 && (watcher->flags & WATCH_RECURSIVE))
        r = watch_tree(watcher, watcher->call.path, false, err);
    return r;
}

static int create_watcher(struct reader *arguments, uint32_t *ret_id, struct error *err)
{
    if (watcher_count == WATCHERS_MAX)
        return refuse(err, -EAGAIN, "the sandbox already has %d watches, which is the limit", WATCHERS_MAX);
    struct watcher *watcher = calloc(1, sizeof(*watcher));
    if (!watcher)
        return fail(err, -ENOMEM, "start a watch");
    watcher->id = ++last_id;
    watcher->inotify.fd = -1;
    LIST_INSERT_HEAD(&watchers, watcher, link);
    watcher_count++;

    int r = start_watching(watcher, arguments, err);
    if (r < 0)
        free_watcher(watcher);
    else
        *ret_id = watcher->id;
    return r;
}

/* Channels hold ids rather than pointers, as another request may remove the watcher. */
static int find_watcher(uint32_t id, struct watcher **ret_watcher, struct error *err)
{
    LIST_FOREACH (*ret_watcher, &watchers, link)
        if ((*ret_watcher)->id == id)
            return 0;
    return refuse(err, -ENOENT, "watcher %u not found", id);
}

static int remove_watcher(uint32_t id, struct error *err)
{
    struct watcher *watcher;
    int r = find_watcher(id, &watcher, err);
    if (r == 0)
        free_watcher(watcher);
    return r;
}

/* CHANNEL_DONE when the queue is empty. A failure is told after the changes that preceded it. */
static int send_changes(struct channel *channel, bool defer_failure, struct error *err)
{
    struct watcher *watcher;
    int r = find_watcher(*(uint32_t *)channel->state, &watcher, err);
    if (r < 0)
        return r;
    while (watcher->queue.length > 0) {
        if (!channel_can_send(channel))
            return CHANNEL_PENDING;
        struct reader queue = {.data = watcher->queue.data, .size = watcher->queue.length};
        struct reader change = get_bytes(&queue);
        channel_send(channel, change.data, change.size);
        buffer_consume(&watcher->queue, watcher->queue.length - queue.size);
    }
    if (watcher->failure_code == 0 || (defer_failure && channel->sent_items))
        return CHANNEL_DONE;
    *err = watcher->failure;
    return watcher->failure_code;
}

static int step_stream(struct channel *channel, struct error *err)
{
    int r = send_changes(channel, false, err);
    return r < 0 ? r : CHANNEL_PENDING;
}

static void release_stream(struct channel *channel)
{
    struct error ignored;
    (void)remove_watcher(*(uint32_t *)channel->state, &ignored);
}

int operation_watch(struct channel *channel, struct reader *arguments, struct error *err)
{
    static const struct channel_task task = {.step = step_stream, .release = release_stream};
    uint32_t *id = channel_begin_task(channel, &task, sizeof(*id));
    int r = id ? create_watcher(arguments, id, err) : fail(err, -ENOMEM, "start a watch");
    if (r < 0)
        return r;
    channel_send(channel, NULL, 0);
    return CHANNEL_PENDING;
}

int operation_create_watcher(struct channel *channel, struct reader *arguments, struct error *err)
{
    uint32_t id = 0;
    int r = create_watcher(arguments, &id, err);
    put_u32(&channel->result, id);
    return r;
}

static int step_poll(struct channel *channel, struct error *err)
{
    return send_changes(channel, true, err);
}

int operation_poll_watcher(struct channel *channel, struct reader *arguments, struct error *err)
{
    static const struct channel_task task = {.step = step_poll};
    uint32_t *id = channel_begin_task(channel, &task, sizeof(*id));
    if (!id)
        return fail(err, -ENOMEM, "poll a watcher");
    *id = get_u32(arguments);
    struct watcher *watcher;
    int r = find_watcher(*id, &watcher, err);
    if (r < 0)
        return r;
    read_events(watcher);
    return CHANNEL_PENDING;
}

int operation_remove_watcher(struct channel *channel, struct reader *arguments, struct error *err)
{
    return remove_watcher(get_u32(arguments), err);
}
