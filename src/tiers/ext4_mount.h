#pragma once

#include <stdbool.h>

#include "base/error.h"

struct loop_device {
    int fd; /* the device frees itself when this and any mount of it are gone, however that comes about */
    char path[32];
    bool read_only;
};

static inline void loop_close(struct loop_device *device)
{
    close_fd(&device->fd);
}

#define autoclose_loop __attribute__((cleanup(loop_close)))

must_check int loop_attach(int file, bool read_only, struct loop_device *device, struct error *err);

/* Returns the mount, attached nowhere yet. */
must_check int ext4_mount(const struct loop_device *device, struct error *err);
