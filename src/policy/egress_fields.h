/* Reads the `egress` field of a policy. */
#pragma once

#include "policy/egress.h"
#include "policy/schema.h"

extern const struct field EGRESS_RULE_FIELDS[];

/* Appends to `egress`, which is the caller's to free even after a mistake. */
must_check int value_egress(const struct value *value, struct egress *egress);
