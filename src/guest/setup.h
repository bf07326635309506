/* What the server tells the agent once, and what follows from it for every later request. */
#pragma once

#include "guest/account.h"
#include "guest/channel.h"

channel_operation operation_setup;

bool root_allowed(void);

/* The variables for trust, the image's and the sandbox's, as a list. */
struct reader sandbox_variables(void);

/* An empty `user` is the sandbox's default. Refuses root where the policy does. */
must_check int request_account(const char *user, struct account *ret_account, struct error *err);

/* Makes a path absolute: "" is the workdir, and "~" and relative paths start at the account's home. */
must_check int request_path(const struct account *account, const char *path, char ret_path[PATH_MAX],
                            struct error *err);

/* Installs the certificates, once the answer to the setup is on its way and before the next request is read.
 * The agent cannot go on if this fails. */
must_check int setup_finish(struct error *err);
