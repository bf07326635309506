/* The fields of a message between berm's processes: little-endian integers, and counted bytes and strings. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/buffer.h"

void put_u8(struct buffer *message, uint8_t value);
void put_u32(struct buffer *message, uint32_t value);
void put_u64(struct buffer *message, uint64_t value);
void put_bytes(struct buffer *message, const void *data, size_t size);
void put_string(struct buffer *message, const char *string);

/* Reading past the end, or a malformed field, sets `failed` and yields zeros and empty strings from then on,
 * so a message can be read whole and checked once. Fields left unread are ignored, which lets a later
 * version append some. */
struct reader {
    const uint8_t *data;
    size_t size;
    bool failed;
};

uint8_t get_u8(struct reader *reader);
uint32_t get_u32(struct reader *reader);
uint64_t get_u64(struct reader *reader);

/* These point into the message. */
struct reader get_bytes(struct reader *reader);
const char *get_string(struct reader *reader);

/* A list is counted bytes that hold strings. This checks all of them, and returns a reader for list_next().
 */
struct reader get_list(struct reader *reader);

/* NULL after the last. */
const char *list_next(struct reader *list);
