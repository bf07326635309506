/* Adds rules to a policy's text, in its own style, and leaves all else as it is. */
#pragma once

#include "cli/review/policy_file.h"
#include "cli/review/proposal.h"

/* The result has been parsed, and found to differ from `file` by the proposed rules alone. It gets the path
 * of `file`, and starts zeroed. */
must_check int policy_amend(const struct policy_file *file, const struct proposal *proposal,
                            struct policy_file *amended, struct error *err);

/* Appends the rules as items of a block list. */
void append_rule_items(struct buffer *text, const json_t *rules, int indent, const char *line_end);
