/* Files that the agent puts in place as guest root, before any workload runs. */
#pragma once

#include "base/error.h"

/* Returns an empty file in place of the image's, open for writing. Missing folders are made. */
must_check int system_file_create(const char *path, struct error *err);

must_check int system_file_write(const char *path, const void *data, size_t size, struct error *err);

/* Returns a descriptor for reading, or a negative errno if that is no regular file. */
must_check int system_file_open(const char *path);
