#pragma once

#include "base/error.h"

/* For berm's own unprivileged services, before they have threads: no core dump, no tracing by their user, and
 * no system call that the `default` profile denies to a sandbox. */
must_check int confine_self(struct error *err);
