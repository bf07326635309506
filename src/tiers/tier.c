#include "tiers/tier.h"

#include "tiers/container/container.h"

const struct tier *tier_find(enum isolation isolation)
{
    return isolation == ISOLATION_CONTAINER ? &CONTAINER_TIER : NULL;
}
