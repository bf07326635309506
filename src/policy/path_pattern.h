/* Patterns for the path of a request. A path is compared as it was sent, since that is what is forwarded. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum {
    PATH_PATTERN_LENGTH_MAX = 1024
};

/* Refuses a pattern that no request could match. */
must_check int path_pattern_check(const char *pattern, struct error *err);

/* `*` stands for any bytes, slashes included. Takes linear time. */
bool path_pattern_matches(const char *pattern, const char *path, size_t length);

/* Whether some server might read a segment as "." or "..". Also true if there is no memory to find out. */
bool path_has_dot_segment(const char *path, size_t length);
