#pragma once

#include "guest/account.h"

#define METADATA_PREFIX "user.e2b."

/* Appends the file's entry to the message, or nothing if it cannot be examined. `names` may be NULL. */
must_check int describe_file(const char *path, struct owner_names *names, struct buffer *message,
                             struct error *err);
