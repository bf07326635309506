/* File requests that walk a tree. They go a slice at a time, so that a large one delays nothing else. */
#include <fts.h>
#include <sys/stat.h>

#include "guest/describe.h"
#include "guest/file_call.h"
#include "guest/loop.h"

enum {
    FILES_IN_SLICE = 256
};

struct walk {
    struct file_call call;
    FTS *tree;
    uint32_t depth;
    struct owner_names names;
};

static int by_name(const FTSENT **a, const FTSENT **b)
{
    return strcmp((*a)->fts_name, (*b)->fts_name);
}

static void release_walk(struct channel *channel)
{
    struct walk *walk = channel->state;
    if (walk->tree)
        (void)fts_close(walk->tree);
}

/* The way to a tree, as in "a/b/..", may lead through what its removal deletes. A final link stays. */
static int straighten_path(char path[PATH_MAX], struct error *err)
{
    char folder[PATH_MAX];
    char resolved[PATH_MAX];
    copy_string(folder, sizeof(folder), path);
    char *name = strrchr(folder, '/') + 1;
    name += string_equal(name, "..") ? strlen(name) : 0;
    const char *last = path + (name - folder);
    *name = 0;
    if (!realpath(folder, resolved))
        return errno == ENOENT || errno == ENOTDIR ? 0 : fail_errno(err, "find '%s'", path);
    const char *separator = *last && resolved[1] ? "/" : "";
    if (!format_string(folder, sizeof(folder), "%s%s%s", resolved, separator, last))
        return fail(err, -ENAMETOOLONG, "find '%s'", path);
    copy_string(path, PATH_MAX, folder);
    return 0;
}

static int begin_walk(struct channel *channel, const struct channel_task *task, struct reader *arguments,
                      bool removing, struct error *err)
{
    ACTING_SCOPE;
    struct walk *walk = channel_begin_task(channel, task, sizeof(*walk));
    if (!walk)
        return fail(err, -ENOMEM, "walk a directory");
    int r = file_call_read(arguments, &walk->call, err);
    if (r < 0 || (r = file_call_enter(&walk->call, err)) < 0 ||
        (removing && (r = straighten_path(walk->call.path, err)) < 0))
        return r;
    char *roots[] = {walk->call.path, NULL};
    walk->tree =
        fts_open(roots, FTS_PHYSICAL | FTS_NOCHDIR | FTS_NOSTAT | (removing ? 0 : FTS_COMFOLLOW), by_name);
    return walk->tree ? CHANNEL_PENDING : fail_errno(err, "open '%s'", walk->call.path);
}

/* Calls `visit` for one slice of files, or fewer if `may_go_on` says so. */
static int step_walk(struct channel *channel, bool (*may_go_on)(struct channel *),
                     int (*visit)(struct channel *, FTSENT *, struct error *), struct error *err)
{
    struct walk *walk = channel->state;
    if (may_go_on && !may_go_on(channel))
        return CHANNEL_PENDING;

    ACTING_SCOPE;
    int r = file_call_enter(&walk->call, err);
    for (int i = 0; r == 0 && i < FILES_IN_SLICE && (!may_go_on || may_go_on(channel)); i++) {
        errno = 0;
        FTSENT *file = fts_read(walk->tree);
        if (!file)
            return errno ? fail_errno(err, "walk '%s'", walk->call.path) : CHANNEL_DONE;
        r = visit(channel, file, err);
    }
    loop_wake_now();
    return r < 0 ? r : CHANNEL_PENDING;
}

static int list_file(struct channel *channel, FTSENT *file, struct error *err)
{
    struct walk *walk = channel->state;
    if (file->fts_info == FTS_DNR || file->fts_info == FTS_ERR)
        return file->fts_errno == ENOENT ? 0 : fail(err, -file->fts_errno, "list '%s'", file->fts_path);
    if (file->fts_info == FTS_DP)
        return 0;
    if (file->fts_info == FTS_D && (uint32_t)file->fts_level >= walk->depth)
        (void)fts_set(walk->tree, file, FTS_SKIP);

    const char *relative = file->fts_path + strlen(walk->call.path);
    autofree_buffer struct buffer item = {0};
    put_string(&item, relative + (*relative == '/'));
    int r = describe_file(file->fts_path, &walk->names, &item, err);
    if (r < 0)
        return r == -ENOENT && file->fts_level > 0 ? 0 : r;
    if (item.failed)
        return fail(err, -ENOMEM, "list '%s'", file->fts_path);
    channel_send(channel, item.data, item.length);
    return 0;
}

static int step_listing(struct channel *channel, struct error *err)
{
    return step_walk(channel, channel_can_send, list_file, err);
}

int operation_list_directory(struct channel *channel, struct reader *arguments, struct error *err)
{
    static const struct channel_task listing = {.step = step_listing, .release = release_walk};
    int r = begin_walk(channel, &listing, arguments, false, err);
    if (r < 0)
        return r;
    struct walk *walk = channel->state;
    walk->depth = get_u32(arguments);
    r = check_arguments(arguments, err);
    return r < 0 ? r : CHANNEL_PENDING;
}

static int remove_file(struct channel *channel, FTSENT *file, struct error *err)
{
    if (file->fts_info == FTS_D)
        return 0;
    bool directory = file->fts_info == FTS_DP || file->fts_info == FTS_DNR;
    if ((directory ? rmdir(file->fts_path) : unlink(file->fts_path)) < 0 && errno != ENOENT &&
        errno != ENOTDIR)
        return fail_errno(err, "remove '%s'", file->fts_path);
    return 0;
}

static int step_removal(struct channel *channel, struct error *err)
{
    return step_walk(channel, NULL, remove_file, err);
}

int operation_remove(struct channel *channel, struct reader *arguments, struct error *err)
{
    static const struct channel_task removal = {.step = step_removal, .release = release_walk};
    return begin_walk(channel, &removal, arguments, true, err);
}
