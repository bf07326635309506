#include "base/file.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/error.h"

enum {
    READ_SIZE = 16384
};

int read_all(int fd, size_t limit, struct buffer *contents)
{
    for (size_t total = 0; total <= limit;) {
        uint8_t *room = buffer_reserve(contents, READ_SIZE);
        if (!room)
            return -ENOMEM;
        ssize_t count = read(fd, room, READ_SIZE);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            return count < 0 ? negative_errno() : 0;
        buffer_commit(contents, (size_t)count);
        total += (size_t)count;
    }
    return -EFBIG;
}

int read_file_at(int directory, const char *path, size_t limit, struct buffer *contents)
{
    /* O_NONBLOCK: a FIFO in the file's place must not hang the reader. */
    autoclose int fd = openat(directory, path, O_RDONLY | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    return fd < 0 ? negative_errno() : read_all(fd, limit, contents);
}

int write_all(int fd, const void *data, size_t size)
{
    const uint8_t *next = data;
    while (size > 0) {
        ssize_t count = write(fd, next, size);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            return count < 0 ? negative_errno() : -EIO;
        next += count;
        size -= (size_t)count;
    }
    return 0;
}

int write_setting_at(int directory, const char *path, const char *format, ...)
{
    char value[256];
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(value, sizeof(value), format, arguments);
    va_end(arguments);
    if (length < 0 || (size_t)length >= sizeof(value))
        return -EOVERFLOW;

    autoclose int fd = openat(directory, path, O_WRONLY | O_CLOEXEC);
    return fd < 0 ? negative_errno() : write_all(fd, value, (size_t)length);
}

int create_file_at(int directory, const char *path, mode_t mode, const void *data, size_t size)
{
    autoclose int fd = openat(directory, path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    return fd < 0 ? negative_errno() : write_all(fd, data, size);
}

int open_directory_at(int directory, const char *path)
{
    int fd = openat(directory, path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return fd < 0 ? negative_errno() : fd;
}

int close_other_fds(const int *keep, size_t count)
{
    for (unsigned first = STDERR_FILENO + 1;;) {
        unsigned next_kept = ~0U;
        for (size_t i = 0; i < count; i++)
            if (keep[i] >= 0 && (unsigned)keep[i] >= first && (unsigned)keep[i] < next_kept)
                next_kept = (unsigned)keep[i];
        if (next_kept > first && close_range(first, next_kept - 1, 0) < 0)
            return negative_errno();
        if (next_kept == ~0U)
            return 0;
        first = next_kept + 1;
    }
}

int set_nonblocking(int fd)
{
    int flags = fcntl(fd, F_GETFL);
    return flags < 0 || fcntl(fd, F_SETFL, flags | O_NONBLOCK) < 0 ? negative_errno() : 0;
}
