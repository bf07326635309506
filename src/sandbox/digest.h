#pragma once

#include "base/text.h"

struct digest {
    char hex[DIGEST_SIZE];
};

/* These abort if OpenSSL cannot hash, since no caller has a safe way on. */
struct digest digest_of(const void *data, size_t size);
struct digest keyed_digest_of(const char *key, const char *text);

/* In time that does not depend on where they differ. */
bool secrets_equal(const char *offered, const char *expected);
