/* A flow whose requests are parsed, judged and written out afresh, one at a time. */
#pragma once

#include "gateway/flow.h"

/* If the flow has a refusal, that is the answer to its first request. */
must_check int inspection_begin(struct flow *flow);
void inspection_free(struct flow *flow);
