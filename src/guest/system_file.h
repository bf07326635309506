/* Files that the agent puts in place as guest root, before any workload runs. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Returns an empty file in place of the image's, open for writing. Missing folders are made. */
must_check int system_file_create(const char *path, struct error *err);

must_check int system_file_write(const char *path, const void *data, size_t size, struct error *err);

/* -ENOENT unless it is a regular file of a sensible size. */
must_check int system_file_read(const char *path, struct buffer *contents);
