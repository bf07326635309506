/* A sandbox's writable disk: a sparse ext4 file whose size is the limit. It holds the two folders of an
 * overlay, and guest ids. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define DISK_UPPER "upper"
#define DISK_WORK "work"

/* Returns the new file, open for writing and all zeros. */
must_check int disk_create(int sandbox_directory, uint64_t size, struct error *err);

/* `disk` is that file, or a device over it. */
must_check int disk_format(int disk, uint64_t size, struct error *err);

must_check int disk_destroy(int sandbox_directory, struct error *err);
