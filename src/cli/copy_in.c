#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "cli/copy.h"
#include "cli/entry.h"
#include "cli/location.h"
#include "cli/print.h"
#include "http/url.h"

enum {
    BLOCK_SIZE = 256 * 1024,
    DEPTH_MAX = 256,
    OPEN_FLAGS = O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK,
};

struct upload {
    struct api *api;
    const char *sandbox;
    struct buffer source; /* the current entry's path here, for messages */
    struct buffer target; /* and in the sandbox */
    uint8_t *block;
    int depth;
};

static int put(struct upload *upload, const char *type, const struct stat *status, const char *link_target,
               struct api_request request, struct error *err)
{
    autofree_buffer struct buffer path = {.failed = upload->target.failed};
    buffer_printf(&path, "/sandboxes/%s/files?type=%s&mode=%o&mtime=%lld&path=", upload->sandbox, type,
                  status->st_mode & ACCESSPERMS, status->st_mtime > 0 ? (long long)status->st_mtime : 0);
    url_encode(&path, buffer_string(&upload->target));
    if (link_target) {
        buffer_append_string(&path, "&target=");
        url_encode(&path, link_target);
    }
    request.method = "PUT";
    request.path = buffer_string(&path);
    return path.failed ? fail(err, -ENOMEM, "compose a request") : api_send(upload->api, &request, err);
}

/* Less than a block means that the file has ended. */
static ssize_t read_block(struct upload *upload, int fd, struct error *err)
{
    size_t size = 0;
    for (ssize_t count = 1; count > 0 && size < BLOCK_SIZE; size += (size_t)count) {
        count = TEMP_FAILURE_RETRY(read(fd, upload->block + size, BLOCK_SIZE - size));
        if (count < 0)
            return fail_errno(err, "read %s", buffer_string(&upload->source));
    }
    return (ssize_t)size;
}

static int send_file(struct upload *upload, int fd, const struct stat *status, struct error *err)
{
    ssize_t size = read_block(upload, fd, err);
    if (size < 0)
        return (int)size;
    struct api_request request = {
        .bytes = upload->block, .size = (size_t)size, .chunked = size == BLOCK_SIZE};
    int r = put(upload, "file", status, NULL, request, err);
    if (r < 0 || !request.chunked)
        return r;

    while ((r = api_write(upload->api, upload->block, (size_t)size, err)) > 0) {
        size = read_block(upload, fd, err);
        if (size < 0)
            return (int)size;
    }
    if (r == 0 && size > 0)
        return refuse(err, -EBADMSG, "the server took only part of %s", buffer_string(&upload->source));
    return r;
}

static int send_link(struct upload *upload, int parent, const char *name, const struct stat *status,
                     struct error *err)
{
    char target[PATH_MAX];
    ssize_t length = readlinkat(parent, name, target, sizeof(target) - 1);
    if (length < 0)
        return fail_errno(err, "read %s", buffer_string(&upload->source));
    target[length] = 0;
    return put(upload, "symlink", status, target, (struct api_request){0}, err);
}

static int send_opened(struct upload *upload, int *fd, bool exists, struct error *err);

static int send_child(struct upload *upload, int parent, const char *name, struct error *err)
{
    struct stat status;
    if (fstatat(parent, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(err, "read %s", buffer_string(&upload->source));
    if (S_ISLNK(status.st_mode))
        return send_link(upload, parent, name, &status, err);
    if (!S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode)) {
        complain("skipped %s: it is not a file, directory or link", buffer_string(&upload->source));
        return 0;
    }
    /* O_NOFOLLOW: it may have become a link since. */
    autoclose int fd = openat(parent, name, OPEN_FLAGS | O_NOFOLLOW);
    return fd < 0 ? fail_errno(err, "open %s", buffer_string(&upload->source))
                  : send_opened(upload, &fd, false, err);
}

static int send_children(struct upload *upload, DIR *directory, struct error *err)
{
    size_t source_length = upload->source.length, target_length = upload->target.length;
    for (;;) {
        errno = 0;
        const struct dirent *child = readdir(directory);
        if (!child)
            return errno ? fail_errno(err, "read %s", buffer_string(&upload->source)) : 0;
        if (string_equal(child->d_name, ".") || string_equal(child->d_name, ".."))
            continue;
        buffer_printf(&upload->source, "/%s", child->d_name);
        buffer_printf(&upload->target, "/%s", child->d_name);
        int r = send_child(upload, dirfd(directory), child->d_name, err);
        if (r < 0)
            return r;
        buffer_truncate(&upload->source, source_length);
        buffer_truncate(&upload->target, target_length);
    }
}

/* A directory is writable while it is filled, and gets its own mode and time afterwards. */
static int send_directory(struct upload *upload, int *fd, const struct stat *status, bool exists,
                          struct error *err)
{
    if (upload->depth == DEPTH_MAX)
        return refuse(err, -ELOOP, "the tree is more than %d directories deep", DEPTH_MAX);
    struct stat writable = *status;
    writable.st_mode |= S_IRWXU;
    int r = exists ? 0 : put(upload, "directory", &writable, NULL, (struct api_request){0}, err);
    if (r < 0)
        return r;

    DIR *directory = fdopendir(*fd);
    if (!directory)
        return fail_errno(err, "read %s", buffer_string(&upload->source));
    *fd = -1;
    upload->depth++;
    r = send_children(upload, directory, err);
    upload->depth--;
    closedir(directory);
    return r < 0 || exists ? r : put(upload, "directory", status, NULL, (struct api_request){0}, err);
}

/* With `exists`, the target is a directory that keeps its mode, as /tmp must. */
static int send_opened(struct upload *upload, int *fd, bool exists, struct error *err)
{
    struct stat status;
    if (fstat(*fd, &status) < 0)
        return fail_errno(err, "read %s", buffer_string(&upload->source));
    if (S_ISDIR(status.st_mode))
        return send_directory(upload, fd, &status, exists, err);
    if (!S_ISREG(status.st_mode))
        return refuse(err, -EINVAL, "%s is neither a file nor a directory", buffer_string(&upload->source));
    return send_file(upload, *fd, &status, err);
}

/* Returns 1 for a directory, and 0 for anything else or nothing. */
static int is_directory(struct api *api, const char *sandbox, const char *path, struct error *err)
{
    struct entry entry;
    int r = list_entries(api, sandbox, path, 0, err);
    if (r < 0)
        return api->status == 404 ? 0 : r;
    r = entry_next(&api->http.body, &entry, err);
    return r <= 0 ? r : entry.type == ENTRY_DIRECTORY;
}

int copy_in_as(struct api *api, const char *sandbox, const char *source, const char *target,
               struct error *err)
{
    autoclose int fd = open(source, OPEN_FLAGS);
    if (fd < 0)
        return fail_errno(err, "open %s", source);
    int exists = is_directory(api, sandbox, target, err);
    if (exists < 0)
        return exists;

    autofree uint8_t *block = malloc(BLOCK_SIZE);
    struct upload upload = {.api = api, .sandbox = sandbox, .block = block};
    buffer_append_string(&upload.source, source);
    buffer_append_string(&upload.target, target);
    int r = block ? send_opened(&upload, &fd, exists, err) : fail(err, -ENOMEM, "copy %s", source);
    buffer_free(&upload.source);
    buffer_free(&upload.target);
    return r;
}

int copy_in(struct api *api, const char *sandbox, const char *source, const char *target, struct error *err)
{
    struct stat status;
    if (stat(source, &status) < 0)
        return fail_errno(err, "open %s", source);
    bool file_for_new_directory = !S_ISDIR(status.st_mode) && target[strlen(target) - 1] == '/';
    int into = file_for_new_directory ? 1 : is_directory(api, sandbox, target, err);
    if (into <= 0)
        return into < 0 ? into : copy_in_as(api, sandbox, source, target, err);

    char name[NAME_MAX + 1], path[PATH_MAX];
    int r = name_of_copy(source, name, err);
    if (r < 0)
        return r;
    if (!format_string(path, sizeof(path), "%s/%s", target, name))
        return fail(err, -ENAMETOOLONG, "copy to %.200s", target);
    return copy_in_as(api, sandbox, source, path, err);
}
