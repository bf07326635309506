/* The start and the end of a stream of any length. A zeroed one is empty. */
#pragma once

#include "base/json.h"

enum {
    CAPTURE_PART_SIZE = 512 * 1024
};

struct capture {
    struct buffer head;
    struct buffer tail;
    uint64_t dropped;
};

void capture_add(struct capture *capture, const uint8_t *data, size_t size);

/* Counts bytes that never arrived. What came before them can no longer be part of the end. */
void capture_skip(struct capture *capture, uint64_t size);

/* A JSON string, with a line in the middle if bytes were dropped there. NULL without memory. */
json_t *capture_to_json(const struct capture *capture);

void capture_free(struct capture *capture);
