/* Each sandbox has its own range of host user and group ids, which no account and no other sandbox shares. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

enum {
    ID_RANGE_SIZE = 65536
};

/* Returns a descriptor that holds the range until it is closed, against every berm on this host. */
must_check int id_range_claim(uint32_t hint, uid_t *ret_first, struct error *err);
