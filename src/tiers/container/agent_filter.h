#pragma once

#include "base/buffer.h"

/* Filters stack, so the agent's must allow all that the workload's does, and adds what the agent needs. */
void agent_filter_compose(const struct buffer *workload_filter, bool builtin, struct buffer *program);
