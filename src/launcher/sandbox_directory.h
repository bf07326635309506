/* A sandbox's directory is made before anything else of it and removed last, and records all that must be
 * undone. Its keeper holds a lock on it, so one that is not locked is debris. */
#pragma once

#include "launcher/state.h"

/* Returns the directory, locked. */
must_check int sandbox_directory_create(const struct state *state, const char *id, struct error *err);

/* The caller holds the lock on `directory`. */
must_check int sandbox_directory_remove(const struct state *state, const char *id, int directory,
                                        struct error *err);

/* Removes a sandbox's debris, if its keeper has died or does so within `wait_ms`. Logs what goes wrong. */
void sandbox_directory_sweep(const struct state *state, const char *id, int wait_ms);
void sandbox_directories_sweep(const struct state *state);
