/* One launcher runs for each state directory. One that was started on demand gives way to `berm serve`. */
#pragma once

#include <signal.h>
#include <stdbool.h>

#include "launcher/state.h"

/* Asks an on-demand launcher, and through it its server, to leave once no request is under way. */
#define SIGNAL_GIVE_WAY SIGUSR1

/* Returns 1 when this process has become the launcher, or 0 if another one serves and that will do. */
must_check int instance_claim(const struct state *state, bool on_demand, struct error *err);

/* Carries on in a detached child that logs to the state directory, and returns the descriptor on which that
 * child calls instance_announce(). The parent exits then, or repeats the log if the child fails first. */
must_check int instance_detach(const struct state *state, struct error *err);
void instance_announce(int *announcement);
