/* Attaching a file to a loop device flushes it, which on a busy host can take longer than all the rest of a
 * start. A volatile overlay ignores flushes, so a new disk is attached through one. */
#pragma once

#include "base/error.h"

/* In the launcher, once. Some filesystems cannot be beneath an overlay, and starts there are merely slower.
 */
void unflushed_probe(void);

/* Opens a sandbox's disk for writing. It has a second name meanwhile, which unflushed_forget() removes if the
 * caller was killed. */
must_check int unflushed_open(const char *sandbox_id, struct error *err);
void unflushed_forget(const char *sandbox_id);
