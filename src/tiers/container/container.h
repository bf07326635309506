/* The container tier: the host's kernel, narrowed by namespaces, a system call filter and cgroups. */
#pragma once

#include "tiers/tier.h"

extern const struct tier CONTAINER_TIER;
