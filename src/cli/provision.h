/* What run and sandbox create share. */
#pragma once

#include "cli/api.h"
#include "cli/options.h"

/* Creates the sandbox that the options describe. Its `id` is valid. An attached one ends with the connection.
 */
must_check int provision_create(struct api *api, const struct options *options, bool attached,
                                json_t **ret_sandbox, struct error *err);

must_check int provision_mounts(struct api *api, const char *id, const struct options *options,
                                struct error *err);

/* Ends the sandbox if it is still there. A failure is only reported. */
void provision_discard(struct api *api, const char *id);
