/* A sandbox's writable disk: a sparse ext4 file whose size is the limit. It holds the two folders of an
 * overlay, and guest ids. */
#pragma once

#include <stdint.h>

#include "base/error.h"

#define DISK_NAME "disk" /* within the sandbox's directory */
#define DISK_UPPER "upper"
#define DISK_WORK "work"

must_check int disk_create(int sandbox_directory, uint64_t size, struct error *err);
must_check int disk_destroy(int sandbox_directory, struct error *err);
