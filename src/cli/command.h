/* Runs a command in a sandbox as if it ran here: with this process's streams, signals and terminal. */
#pragma once

#include "cli/api.h"
#include "cli/options.h"
#include "cli/outcome.h"

/* The request for the command, variables, user and terminal that the options name. */
must_check int command_describe(const struct options *options, json_t **ret_request, struct error *err);

/* Fails only if the command did not start. Anything later is in the outcome. */
must_check int command_run(struct api *api, const char *sandbox, const json_t *request,
                           struct outcome *outcome, struct error *err);

/* All of exec and shell: the first operand is the sandbox. Returns the exit status. */
int command_run_in_existing(const struct options *options);
