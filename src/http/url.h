/* Percent-encoding and query strings. */
#pragma once

#include <stdbool.h>

#include "base/buffer.h"

/* Appends the decoded text. -EINVAL for a malformed escape or a NUL. */
must_check int url_decode(const char *text, size_t size, bool plus_is_space, struct buffer *decoded);

/* Appends the text with all but unreserved characters escaped. */
void url_encode(struct buffer *encoded, const char *text);

/* Decodes the pair at `*cursor` into the two buffers, replacing their contents, and moves past it.
 * Returns 1, 0 at the end of the query, or a negative errno. */
must_check int query_next(const char **cursor, struct buffer *name, struct buffer *value);
