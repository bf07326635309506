/* A streaming reader of multipart/form-data. It keeps no body bytes: the caller holds what is not consumed.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"

enum multipart_event {
    MULTIPART_NEED_MORE,  /* call again with what was not consumed, and more */
    MULTIPART_PART_BEGIN, /* `field_name` and `file_name` are set */
    MULTIPART_PART_DATA,  /* the consumed bytes are the part's next bytes */
    MULTIPART_PART_END,
    MULTIPART_END,
};

struct multipart {
    char field_name[256];
    char file_name[PATH_MAX]; /* "" if the part has none */

    /* Private. */
    char delimiter[80];
    size_t delimiter_size;
    int state;
};

must_check int multipart_init(struct multipart *reader, const char *content_type, struct error *err);

/* Returns the next event, or a negative errno. It never needs more than 16 KiB to make progress. */
must_check int multipart_next(struct multipart *reader, const uint8_t *data, size_t size,
                              size_t *ret_consumed, struct error *err);
