/* Arguments that name files on either side of the sandbox's wall. */
#pragma once

#include <limits.h>

#include "base/error.h"
#include "base/text.h"

struct mount {
    char host[PATH_MAX];
    char guest[PATH_MAX];
};

/* HOST:GUEST[:copy] */
must_check int mount_parse(const char *text, struct mount *ret_mount, struct error *err);

struct location {
    char sandbox[SANDBOX_ID_SIZE]; /* "" for this machine */
    const char *path;
};

/* ID:PATH, or else a local path. */
struct location location_parse(const char *text);

/* The name that a copy of `path` gets in a directory. It is "" if only the contents are meant, as in "dir/.".
 */
must_check int name_of_copy(const char *path, char ret_name[NAME_MAX + 1], struct error *err);
