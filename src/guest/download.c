/* Sends a file's bytes. */
#include <endian.h>
#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "guest/file_call.h"

struct download {
    int fd;
    uint64_t left; /* or SIZE_UNKNOWN */
    char path[PATH_MAX];
};

static int step_download(struct channel *channel, struct error *err)
{
    static uint8_t chunk[CHUNK_SIZE];
    struct download *download = channel->state;
    while (download->left > 0) {
        if (!channel_can_send(channel))
            return CHANNEL_PENDING;
        ssize_t count = read(download->fd, chunk, MIN(sizeof(chunk), download->left));
        if (count < 0)
            return fail_errno(err, "read '%s'", download->path);
        if (count == 0)
            return download->left == SIZE_UNKNOWN
                       ? CHANNEL_DONE
                       : refuse(err, -EIO, "'%s' shrank while it was read", download->path);
        channel_send(channel, chunk, (size_t)count);
        if (download->left != SIZE_UNKNOWN)
            download->left -= (uint64_t)count;
    }
    return CHANNEL_DONE;
}

static void release_download(struct channel *channel)
{
    struct download *download = channel->state;
    close_fd(&download->fd);
}

int operation_read_file(struct channel *channel, struct reader *arguments, struct error *err)
{
    static const struct channel_task task = {.step = step_download, .release = release_download};
    ACTING_SCOPE;
    struct file_call call;
    int r = file_call_read(arguments, &call, err);
    if (r < 0 || (r = file_call_enter(&call, err)) < 0)
        return r;

    struct stat status;
    autoclose int fd = open(call.path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (fd < 0 && (errno == ENOENT || errno == ENOTDIR))
        return refuse(err, -ENOENT, "path '%s' does not exist", call.path);
    if (fd < 0 || fstat(fd, &status) < 0)
        return fail_errno(err, "open '%s'", call.path);
    if (!S_ISREG(status.st_mode))
        return refuse(err, -EINVAL, "path '%s' is %s", call.path,
                      S_ISDIR(status.st_mode) ? "a directory" : "not a regular file");

    struct download *download = channel_begin_task(channel, &task, sizeof(*download));
    if (!download)
        return fail(err, -ENOMEM, "read '%s'", call.path);
    download->fd = move_fd(&fd);
    /* Files in /proc claim to be empty. */
    download->left = status.st_size > 0 ? (uint64_t)status.st_size : SIZE_UNKNOWN;
    copy_string(download->path, sizeof(download->path), call.path);

    uint64_t size = htole64(download->left);
    channel_send(channel, &size, sizeof(size));
    return CHANNEL_PENDING;
}
