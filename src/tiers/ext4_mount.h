#pragma once

#include <stdbool.h>

#include "base/error.h"

/* Mounts an ext4 file through a loop device, and returns the mount, attached nowhere yet. The device frees
 * itself when the mount is gone, however that comes about. */
must_check int ext4_mount_file(int file, bool read_only, struct error *err);
