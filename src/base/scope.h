/* Cleanup that follows scope, and explicit moves out of it. */
#pragma once

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define must_check __attribute__((warn_unused_result))
#define printf_like(format_index, first_argument) \
    __attribute__((format(printf, format_index, first_argument)))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/* Keeps errno, so that a failing function can clean up before its caller reads it. */
static inline void close_fd(int *fd)
{
    if (*fd >= 0) {
        int saved = errno;
        (void)close(*fd);
        errno = saved;
    }
    *fd = -1;
}

static inline void free_pointer(void *pointer)
{
    free(*(void **)pointer);
}

static inline int move_fd(int *fd)
{
    int moved = *fd;
    *fd = -1;
    return moved;
}

#define move_pointer(pointer)                  \
    ({                                         \
        __typeof__(pointer) moved = (pointer); \
        (pointer) = NULL;                      \
        moved;                                 \
    })

#define autoclose __attribute__((cleanup(close_fd)))
#define autofree __attribute__((cleanup(free_pointer)))
