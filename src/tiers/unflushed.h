/* Attaching a file to a loop device flushes it, which on a busy host can take longer than all the rest of a
 * start. A volatile overlay ignores flushes, so a new disk is attached through one. */
#pragma once

#include "base/error.h"

/* In the launcher, once. Some filesystems cannot be beneath an overlay, and starts there are merely slower. */
void unflushed_probe(void);

/* Opens a file of the state directory's filesystem for writing. `unique` is a name that no other caller uses. */
must_check int unflushed_open(int directory, const char *name, const char *unique, struct error *err);
