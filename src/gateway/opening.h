/* The start of a flow: whether it is refused, spliced or inspected, and whether its first bytes agree with
 * that. */
#pragma once

#include "gateway/flow.h"

flow_step stage_opening;

/* For a spliced flow whose server may speak first: checks the guest's first bytes when they come, without
 * taking them, and sets `greeting_checked` if they may pass. */
must_check int opening_check_late_greeting(struct flow *flow);
