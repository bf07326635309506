/* Receives a file. An upload that breaks off leaves the old file, or none if there was none. */
#include "guest/upload.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/xattr.h>

#include "base/file.h"
#include "base/random.h"
#include "guest/describe.h"
#include "guest/file_call.h"

enum {
    LINKS_FOLLOWED_MAX = 40
};

struct upload {
    struct file_call call;
    char target[PATH_MAX];  /* where `call.path` leads */
    char written[PATH_MAX]; /* the file being written, to be removed unless it is finished; or "" */
    int fd;
    uint32_t mode;
    uint64_t mtime;
};

/* Unlike realpath(), this also follows a link to a file that does not exist yet. */
static int follow_links(const char *path, char ret_target[PATH_MAX], struct error *err)
{
    copy_string(ret_target, PATH_MAX, path);
    for (int i = 0; i < LINKS_FOLLOWED_MAX; i++) {
        char text[PATH_MAX];
        ssize_t length = readlink(ret_target, text, sizeof(text) - 1);
        if (length < 0)
            return 0;
        text[length] = 0;
        char *name = text[0] == '/' ? ret_target : strrchr(ret_target, '/') + 1;
        if (!copy_string(name, PATH_MAX - (size_t)(name - ret_target), text))
            return fail(err, -ENAMETOOLONG, "follow '%s'", path);
    }
    return fail(err, -ELOOP, "follow '%s'", path);
}

static int create_file(struct upload *upload, const char *path, mode_t mode, struct error *err)
{
    upload->fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (upload->fd < 0)
        return fail_errno(err, "create '%s'", upload->call.path);
    copy_string(upload->written, sizeof(upload->written), path);
    return fchmod(upload->fd, mode) < 0 ? fail_errno(err, "set the mode of '%s'", upload->call.path) : 0;
}

static int open_destination(struct upload *upload, struct error *err)
{
    int r = follow_links(upload->call.path, upload->target, err);
    if (r < 0 || (r = make_parents(upload->target, err)) < 0)
        return r;

    struct stat old;
    if (stat(upload->target, &old) < 0)
        return create_file(upload, upload->target, upload->mode == MODE_UNSET ? 0644 : 0600, err);
    if (!S_ISREG(old.st_mode))
        return refuse(err, -EINVAL, "path '%s' is %s", upload->call.path,
                      S_ISDIR(old.st_mode) ? "a directory" : "not a regular file");

    char suffix[13];
    char temporary[PATH_MAX];
    random_string(suffix, sizeof(suffix) - 1, ID_ALPHABET);
    int directory_length = (int)(strrchr(upload->target, '/') - upload->target);
    if (!format_string(temporary, sizeof(temporary), "%.*s/" UPLOAD_PREFIX "%s", directory_length,
                       upload->target, suffix))
        return fail(err, -ENAMETOOLONG, "replace '%s'", upload->call.path);
    return create_file(upload, temporary, old.st_mode & ACCESSPERMS, err);
}

static int write_metadata(struct upload *upload, struct reader metadata, struct error *err)
{
    for (const char *key, *value; (key = list_next(&metadata)) && (value = list_next(&metadata));) {
        char name[XATTR_NAME_MAX + 1];
        if (!format_string(name, sizeof(name), METADATA_PREFIX "%s", key))
            return refuse(err, -EINVAL, "a metadata key is longer than %zu bytes",
                          sizeof(name) - sizeof(METADATA_PREFIX));
        int r = fsetxattr(upload->fd, name, value, strlen(value), 0) < 0 ? negative_errno() : 0;
        /* ext4 keeps a file's attributes in one block, and calls that a full disk too. */
        struct statvfs disk;
        if (r == -ENOSPC && fstatvfs(upload->fd, &disk) == 0 && disk.f_bavail > 0)
            return refuse(err, -EINVAL, "the metadata does not fit in the 4 KiB that a file has for it");
        if (r < 0)
            return fail(err, r, "store metadata '%s' on '%s'", key, upload->call.path);
    }
    return 0;
}

static int finish_upload(struct channel *channel, struct error *err)
{
    ACTING_SCOPE;
    struct upload *upload = channel->state;
    int r = file_call_enter(&upload->call, err);
    if (r < 0)
        return r;
    r = set_mode_and_time(upload->fd, upload->mode, upload->mtime);
    if (r < 0)
        return fail(err, r, "set the mode and time of '%s'", upload->call.path);
    close_fd(&upload->fd);
    if (!string_equal(upload->written, upload->target) && rename(upload->written, upload->target) < 0)
        return fail_errno(err, "replace '%s'", upload->call.path);
    upload->written[0] = 0;
    return describe_file(upload->call.path, NULL, &channel->result, err);
}

static int step_upload(struct channel *channel, struct error *err)
{
    struct upload *upload = channel->state;
    int r = write_all(upload->fd, channel->input.data, channel->input.length);
    if (r < 0)
        return fail(err, r, "write '%s'", upload->call.path);
    channel_consume_input(channel, channel->input.length);
    return channel->input_ended ? finish_upload(channel, err) : CHANNEL_PENDING;
}

static void release_upload(struct channel *channel)
{
    struct upload *upload = channel->state;
    close_fd(&upload->fd);
    if (!upload->written[0])
        return;
    ACTING_SCOPE;
    struct error ignored;
    if (file_call_enter(&upload->call, &ignored) == 0)
        (void)unlink(upload->written);
}

int operation_write_file(struct channel *channel, struct reader *arguments, struct error *err)
{
    static const struct channel_task task = {.step = step_upload, .release = release_upload};
    struct upload *upload = channel_begin_task(channel, &task, sizeof(*upload));
    if (!upload)
        return fail(err, -ENOMEM, "receive a file");
    upload->fd = -1;

    ACTING_SCOPE;
    int r = file_call_read(arguments, &upload->call, err);
    upload->mode = get_u32(arguments);
    upload->mtime = get_u64(arguments);
    struct reader metadata = get_list(arguments);
    if (r < 0 || (r = check_arguments(arguments, err)) < 0 || (r = file_call_enter(&upload->call, err)) < 0 ||
        (r = open_destination(upload, err)) < 0 || (r = write_metadata(upload, metadata, err)) < 0)
        return r;
    return CHANNEL_PENDING;
}
