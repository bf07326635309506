/* The rights that one policy has and another lacks, for the person who reviews a change. */
#pragma once

#include "base/json.h"
#include "policy/policy.h"

struct rights {
    const struct policy *policy;
    const struct buffer *syscall_filter; /* compiled; needed only if either policy has its own profile */
};

/* An array of {change: "gained"|"lost", field, right}, field by field, or NULL without memory. Rules are
 * numbered as in the policy that has the right.
 *
 * No gain is ever missed. Where telling exactly would take too long, one is reported that may not be real. */
json_t *rights_compare(const struct rights *old, const struct rights *new);

bool rights_widen(const json_t *changes);
