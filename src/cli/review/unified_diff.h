#pragma once

#include "base/buffer.h"

/* One hunk for `patch` that turns `old` into `new`, which must differ. It is short if lines were mostly
 * added. Neither text may hold a NUL. */
void append_unified_diff(struct buffer *diff, const char *name, const char *old, const char *new);
