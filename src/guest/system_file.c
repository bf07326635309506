#include "guest/system_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/file.h"
#include "guest/file_call.h"

static int create_new(const char *path)
{
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
}

int system_file_create(const char *path, struct error *err)
{
    /* Unlinked first, since copying the image's file up would wait for the disk. */
    if (unlink(path) < 0 && errno != ENOENT)
        return fail_errno(err, "replace %s", path);
    int fd = create_new(path);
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

int system_file_open(const char *path)
{
    struct stat status;
    autoclose int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 || fstat(fd, &status) < 0)
        return negative_errno();
    return S_ISREG(status.st_mode) ? move_fd(&fd) : -EINVAL;
}
