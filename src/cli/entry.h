/* One line of a sandbox's directory listing. The sandbox chose every byte of it. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/buffer.h"
#include "base/error.h"

enum entry_type {
    ENTRY_FILE,
    ENTRY_DIRECTORY,
    ENTRY_SYMLINK,
    ENTRY_OTHER,
};

struct entry {
    char path[PATH_MAX]; /* "", or names between slashes, of which none is empty, "." or ".." */
    enum entry_type type;
    mode_t mode; /* without the setuid, setgid and sticky bits */
    time_t mtime;
    char target[PATH_MAX];
};

/* Consumes a line of `listing`. Returns 1, 0 at the end, or a negative errno. */
must_check int entry_next(struct buffer *listing, struct entry *entry, struct error *err);
