/* A growable queue of bytes. A zeroed one is empty.
 *
 * A failed allocation sets `failed` and turns later appends into no-ops, so a message can be composed
 * and then checked once. The buffer has no limit of its own: whoever fills it from a peer bounds it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "base/scope.h"

struct buffer {
    uint8_t *data; /* the first unconsumed byte; followed by a NUL at data[length] once allocated */
    size_t length;
    uint8_t *allocation;
    size_t capacity;
    bool failed;
};

void buffer_free(struct buffer *buffer);
#define autofree_buffer __attribute__((cleanup(buffer_free)))

/* Room for `size` more bytes, or NULL. buffer_commit() then adds those that were written. */
must_check uint8_t *buffer_reserve(struct buffer *buffer, size_t size);
void buffer_commit(struct buffer *buffer, size_t size);

void buffer_append(struct buffer *buffer, const void *data, size_t size);
void buffer_append_string(struct buffer *buffer, const char *string);
void buffer_printf(struct buffer *buffer, const char *format, ...) printf_like(2, 3);

void buffer_consume(struct buffer *buffer, size_t size);
void buffer_truncate(struct buffer *buffer, size_t length);

/* Gives an empty buffer's memory back, so that idle owners hold none. */
void buffer_trim(struct buffer *buffer);

/* The contents as a C string; never NULL. */
const char *buffer_string(const struct buffer *buffer);
