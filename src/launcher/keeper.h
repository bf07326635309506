/* A keeper stands outside one sandbox for all its life. It starts it, holds its deadline and the way to its
 * agent whether or not a server is running, and removes it. */
#pragma once

#include "launcher/state.h"
#include "tiers/tier.h"

/* Must be process 1 of a new pid namespace: the kernel then ends the sandbox if the keeper is killed. */
__attribute__((noreturn)) void keeper_run(const struct state *state, const struct tier_host *host,
                                          const struct tier *tier, const struct sandbox_spec *spec, int link);

/* Tells the server on `link` that the sandbox could not be started. */
void keeper_report_failure(int link, int code, const struct error *err);
