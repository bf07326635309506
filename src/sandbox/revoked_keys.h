/* Has the gateway delete the secrets of revoked keys, whose names stay in the database until it has. */
#pragma once

#include "sandbox/registry.h"

/* Goes through all that are owed, one at a time. A failure leaves the rest for the next call. */
void revoked_keys_purge(struct registry *registry);

/* The request that deletes one key's secrets. */
json_t *revoked_key_request(const char *name);
