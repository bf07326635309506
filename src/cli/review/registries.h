#pragma once

#include "cli/review/proposal.h"

/* Grants downloads from wherever this machine's pip, npm and apt fetch. Appends to `commands` a line for each
 * tool, which installs a package in a sandbox under the named policy. */
must_check int proposal_grant_registries(struct proposal *proposal, const char *policy,
                                         struct buffer *commands, struct error *err);
