/* Java's list of roots, in the JKS format. */
#pragma once

#include "base/buffer.h"

/* Adds an entry for each of the PEM certificates. Returns false, with nothing changed, unless `store` is JKS
 * of version 2 under Java's default password. */
bool java_keystore_add(struct buffer *store, const char *certificates);
