/* The policy verbs. Only berm-full has them. */
#pragma once

#include "base/json.h"
#include "cli/verb.h"

int policy_check(const struct options *options, struct error *err);
int policy_diff(const struct options *options, struct error *err);
int policy_explain(const struct options *options, struct error *err);
int policy_suggest(const struct options *options, struct error *err);

/* What rights_compare() found, a line each. */
void append_changes(struct buffer *text, const json_t *changes);
