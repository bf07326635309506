/* All that the server may ask of root. The server reads the network, so nothing that it sends is trusted. */
#pragma once

#include "launcher/state.h"
#include "tiers/tier.h"

/* Checks every field, and fills in all of the spec but its serial and directory. */
must_check int spec_from_request(const struct launcher_request *request, struct sandbox_spec *ret_spec,
                                 struct error *err);

/* Handles one packet, and returns its type; 0 if there was none or it made no sense; or -EPIPE at the end. */
must_check int handle_request(const struct state *state, const struct tier_host *host, int socket);
