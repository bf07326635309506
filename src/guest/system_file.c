#include "guest/system_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "guest/file_call.h"

enum {
    FILE_SIZE_MAX = 2 << 20,
    SPARE_ROOM = 128 << 10,
};

static int create_new(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
}

int system_file_create(const char *path, struct error *err)
{
    /* An overlay copies the image's file up to unlink it, and waits for the disk. To empty it, it need not.
     */
    struct stat status;
    bool exists = lstat(path, &status) == 0;
    bool reused = exists && S_ISREG(status.st_mode) && status.st_nlink == 1;
    if (exists && !reused && unlink(path) < 0)
        return fail_errno(err, "replace %s", path);
    int fd = reused ? open(path, O_WRONLY | O_TRUNC | O_CLOEXEC) : create_new(path);
    if (fd < 0 && errno == ENOENT) {
        int r = make_parents(path, err);
        if (r < 0)
            return r;
        fd = create_new(path);
    }
    return fd < 0 ? fail_errno(err, "create %s", path) : fd;
}

int system_file_write(const char *path, const void *data, size_t size, struct error *err)
{
    autoclose int fd = system_file_create(path, err);
    if (fd < 0)
        return fd;
    int r = write_all(fd, data, size);
    return r < 0 ? fail(err, r, "write %s", path) : 0;
}

int system_file_read(const char *path, struct buffer *contents)
{
    struct stat status;
    autoclose int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return errno == ENOTDIR || errno == ELOOP ? -ENOENT : negative_errno();
    if (!S_ISREG(status.st_mode) || status.st_size > FILE_SIZE_MAX)
        return -ENOENT;
    /* With room for what is to be added, so that it is allocated once. */
    if (!buffer_reserve(contents, (size_t)status.st_size + SPARE_ROOM))
        return -ENOMEM;
    return read_all(fd, FILE_SIZE_MAX, contents);
}
