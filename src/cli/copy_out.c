#include <fcntl.h>
#include <libgen.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cli/copy.h"
#include "cli/location.h"
#include "cli/unpack.h"
#include "http/url.h"

enum {
    DEPTH_MAX = 1000,
    LISTING_SIZE_MAX = 256 * 1024 * 1024,
};

struct download {
    struct api *api;
    const char *sandbox;
    const char *source;
};

static int get(struct api *api, const struct buffer *path, struct error *err)
{
    if (path->failed)
        return fail(err, -ENOMEM, "compose a request");
    return api_send(api, &(struct api_request){.method = "GET", .path = buffer_string(path)}, err);
}

int list_entries(struct api *api, const char *sandbox, const char *path, int depth, struct error *err)
{
    autofree_buffer struct buffer request = {0};
    buffer_printf(&request, "/sandboxes/%s/entries?depth=%d&path=", sandbox, depth);
    url_encode(&request, path);
    int r = get(api, &request, err);
    if (r < 0)
        return r;
    r = http_client_read_all(&api->http, LISTING_SIZE_MAX, err);
    return r < 0 ? fail_within(err, r, "list %s", path) : 0;
}

static int fetch(void *context, const char *path, int fd, struct error *err)
{
    const struct download *download = context;
    autofree_buffer struct buffer request = {0};
    buffer_printf(&request, "/sandboxes/%s/files?path=", download->sandbox);
    url_encode(&request, download->source);
    url_encode(&request, *path ? "/" : "");
    url_encode(&request, path);
    int r = get(download->api, &request, err);
    if (r < 0)
        return r;

    struct http_client *http = &download->api->http;
    do {
        r = write_all(fd, http->body.data, http->body.length);
        if (r < 0)
            return fail(err, r, "write the file");
        buffer_truncate(&http->body, 0);
    } while ((r = http_client_read(http, err)) > 0);
    return r;
}

/* Opens the directory that the copy goes in, and names the copy. Both come from the user's arguments alone.
 */
static int open_destination(const char *source, const char *target, const struct entry *top,
                            char name[NAME_MAX + 1], struct error *err)
{
    autoclose int directory = open(target, O_PATH | O_DIRECTORY | O_CLOEXEC);
    if (directory >= 0) {
        int r = name_of_copy(source, name, err);
        return r < 0 ? r : move_fd(&directory);
    }
    bool must_be_directory = !*target || (top->type == ENTRY_FILE && target[strlen(target) - 1] == '/');
    if (must_be_directory || (errno != ENOENT && errno != ENOTDIR))
        return fail_errno(err, "open %s", target);

    /* Or else /dev/null and /dev/stdout would be replaced. */
    struct stat existing;
    if (lstat(target, &existing) == 0 && !S_ISREG(existing.st_mode))
        return refuse(err, -EEXIST, "%s exists, and is neither a file nor a directory", target);

    int r = name_of_copy(target, name, err);
    if (r < 0)
        return r;
    autofree char *parent = strdup(target);
    directory = parent ? open(dirname(parent), O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    return directory < 0 ? fail_errno(err, "open the directory of %s", target) : move_fd(&directory);
}

static size_t depth_of(const char *path)
{
    size_t depth = 1;
    for (; *path; path++)
        depth += *path == '/';
    return depth;
}

static int unpack_contents(struct unpack *unpack, const char *name, struct buffer *listing, struct error *err)
{
    struct entry entry;
    int r;
    while ((r = entry_next(listing, &entry, err)) > 0) {
        char path[PATH_MAX];
        if (!entry.path[0])
            return refuse(err, -EBADMSG, "the sandbox's listing has an entry without a name");
        if (entry.type == ENTRY_DIRECTORY && depth_of(entry.path) >= DEPTH_MAX)
            return refuse(err, -ELOOP, "the tree is %d or more directories deep", DEPTH_MAX);
        if (!format_string(path, sizeof(path), "%s%s%s", name, *name ? "/" : "", entry.path))
            return fail(err, -ENAMETOOLONG, "copy %.200s", entry.path);
        r = unpack_entry(unpack, path, &entry, err);
        if (r < 0)
            break;
    }
    return r;
}

int copy_out(struct api *api, const char *sandbox, const char *source, const char *target, struct error *err)
{
    int r = list_entries(api, sandbox, source, DEPTH_MAX, err);
    if (r < 0)
        return r;
    autofree_buffer struct buffer listing = api->http.body;
    api->http.body = (struct buffer){0};

    struct entry top;
    r = entry_next(&listing, &top, err);
    if (r < 0)
        return r;
    if (r == 0 || top.path[0] || (top.type != ENTRY_FILE && top.type != ENTRY_DIRECTORY))
        return refuse(err, -EINVAL, "%s is neither a file nor a directory", source);

    char name[NAME_MAX + 1] = "";
    autoclose int root = open_destination(source, target, &top, name, err);
    if (root < 0)
        return root;
    struct download download = {.api = api, .sandbox = sandbox, .source = source};
    struct unpack unpack = {.root = root, .fetch = fetch, .context = &download};
    r = unpack_entry(&unpack, *name ? name : ".", &top, err);
    if (r >= 0 && top.type == ENTRY_DIRECTORY)
        r = unpack_contents(&unpack, name, &listing, err);

    struct error later;
    int finished = unpack_finish(&unpack, r < 0 ? &later : err);
    return r < 0 ? r : finished;
}
