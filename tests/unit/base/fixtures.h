/* What unit tests and fuzz targets share. It needs no cmocka. */
#pragma once

#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/text.h"

#define require(condition)                                                               \
    do {                                                                                 \
        if (!(condition)) {                                                              \
            (void)fprintf(stderr, "%s:%d: false: %s\n", __FILE__, __LINE__, #condition); \
            abort();                                                                     \
        }                                                                                \
    } while (0)

/* A literal and its size, for text that holds NULs. */
#define BYTES(literal) literal, sizeof(literal) - 1

static inline void open_pair(int type, int *ret_one, int *ret_other)
{
    int ends[2];
    require(socketpair(AF_UNIX, type | SOCK_NONBLOCK | SOCK_CLOEXEC, 0, ends) == 0);
    *ret_one = ends[0];
    *ret_other = ends[1];
}

struct scratch {
    char path[PATH_MAX];
    int fd;
};

static inline void scratch_create(struct scratch *scratch)
{
    const char *parent = getenv("TMPDIR");
    require(format_string(scratch->path, PATH_MAX, "%s/berm-test-XXXXXX", parent ? parent : "/tmp"));
    require(mkdtemp(scratch->path) && (scratch->fd = open_directory_at(AT_FDCWD, scratch->path)) >= 0);
}

static inline void scratch_write(const struct scratch *scratch, const char *name, const char *text)
{
    (void)unlinkat(scratch->fd, name, 0);
    require(create_file_at(scratch->fd, name, 0600, text, strlen(text)) == 0);
}

static inline int remove_walked(const char *path, const struct stat *status, int type, struct FTW *place)
{
    return remove(path);
}

static inline void scratch_remove(struct scratch *scratch)
{
    close_fd(&scratch->fd);
    require(nftw(scratch->path, remove_walked, 8, FTW_DEPTH | FTW_PHYS) == 0);
}
