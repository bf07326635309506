/* Files and trees, to and from a sandbox, with their permissions, times and links. A link is followed only if
 * it is the source itself. */
#pragma once

#include "cli/api.h"

/* As cp does, these copy into the target if it is a directory, and otherwise make the target the copy. */
must_check int copy_in(struct api *api, const char *sandbox, const char *source, const char *target,
                       struct error *err);
must_check int copy_out(struct api *api, const char *sandbox, const char *source, const char *target,
                        struct error *err);

/* The target becomes the copy. If it is a directory already, it gets the source's contents. */
must_check int copy_in_as(struct api *api, const char *sandbox, const char *source, const char *target,
                          struct error *err);

/* Leaves the listing in the connection's body. */
must_check int list_entries(struct api *api, const char *sandbox, const char *path, int depth,
                            struct error *err);
