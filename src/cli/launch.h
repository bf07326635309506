/* Starting this machine's server: directly as root, else through sudo. */
#pragma once

#include "base/error.h"

/* Returns once the socket accepts. The server exits when it has been idle for a while. */
must_check int launch_on_demand(struct error *err);

/* Replaces this process, and so returns only on failure. `listen` may be NULL. */
must_check int launch_in_foreground(const char *listen, struct error *err);
