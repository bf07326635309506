/* Whole-file reads and writes. Each returns 0 or a negative errno. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/* Appends all that `fd` yields. -EFBIG if that is more than `limit` bytes. */
must_check int read_all(int fd, size_t limit, struct buffer *contents);
must_check int read_file_at(int directory, const char *path, size_t limit, struct buffer *contents);

must_check int write_all(int fd, const void *data, size_t size);

/* Writes to a file that exists, such as a setting in /proc or a cgroup. */
must_check int write_setting_at(int directory, const char *path, const char *format, ...) printf_like(3, 4);

/* Creates a file that must not exist yet. */
must_check int create_file_at(int directory, const char *path, mode_t mode, const void *data, size_t size);

/* Returns a descriptor for the directory. */
must_check int open_directory_at(int directory, const char *path);

/* Closes every descriptor above standard error but those listed. Negative entries are ignored. */
must_check int close_other_fds(const int *keep, size_t count);

must_check int set_nonblocking(int fd);
