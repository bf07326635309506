#pragma once

#include "base/error.h"

/* In the launcher, once: mounts the read-only /dev that every sandbox starts from. Its nodes are not the
 * host's, whose use could otherwise be watched. */
must_check int devices_mount(const char *target, struct error *err);
