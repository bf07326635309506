/* Makes a sandbox's entries on this machine. Nothing lands outside the root, and no link is ever followed. */
#pragma once

#include "cli/entry.h"

struct unpack {
    int root;

    /* Writes the bytes of the file with that entry's path to `fd`. */
    int (*fetch)(void *context, const char *path, int fd, struct error *err);
    void *context;

    /* Private. */
    struct made_directory *directories;
};

/* `path` is where the entry goes, relative to the root. It replaces a file or link that is there. */
must_check int unpack_entry(struct unpack *unpack, const char *path, const struct entry *entry,
                            struct error *err);

/* Gives the directories that were made their modes and times. It is due after a failure too. */
must_check int unpack_finish(struct unpack *unpack, struct error *err);
