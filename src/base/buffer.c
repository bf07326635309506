#include "base/buffer.h"

#include <assert.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    SMALLEST_ALLOCATION = 256
};

void buffer_free(struct buffer *buffer)
{
    free(buffer->allocation);
    *buffer = (struct buffer){0};
}

uint8_t *buffer_reserve(struct buffer *buffer, size_t size)
{
    if (buffer->failed || size > SIZE_MAX / 4 - buffer->length) {
        buffer->failed = true;
        return NULL;
    }

    size_t needed = buffer->length + size + 1;
    size_t consumed = buffer->allocation ? (size_t)(buffer->data - buffer->allocation) : 0;
    if (buffer->allocation && consumed + needed <= buffer->capacity)
        return buffer->data + buffer->length;

    if (consumed > 0) {
        memmove(buffer->allocation, buffer->data, buffer->length + 1);
        buffer->data = buffer->allocation;
    }
    if (!buffer->allocation || needed > buffer->capacity) {
        size_t capacity =
            needed + buffer->length < SMALLEST_ALLOCATION ? SMALLEST_ALLOCATION : needed + buffer->length;
        uint8_t *grown = realloc(buffer->allocation, capacity);
        if (!grown) {
            buffer->failed = true;
            return NULL;
        }
        buffer->allocation = buffer->data = grown;
        buffer->capacity = capacity;
        grown[buffer->length] = 0;
    }
    return buffer->data + buffer->length;
}

void buffer_commit(struct buffer *buffer, size_t size)
{
    buffer->length += size;
    buffer->data[buffer->length] = 0;
}

void buffer_append(struct buffer *buffer, const void *data, size_t size)
{
    uint8_t *room = size > 0 ? buffer_reserve(buffer, size) : NULL;
    if (!room)
        return;
    memcpy(room, data, size);
    buffer_commit(buffer, size);
}

void buffer_append_string(struct buffer *buffer, const char *string)
{
    buffer_append(buffer, string, strlen(string));
}

void buffer_printf(struct buffer *buffer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int size = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);

    uint8_t *room = size >= 0 ? buffer_reserve(buffer, (size_t)size) : NULL;
    if (!room) {
        buffer->failed = true;
        return;
    }
    va_start(arguments, format);
    (void)vsnprintf((char *)room, (size_t)size + 1, format, arguments);
    va_end(arguments);
    buffer_commit(buffer, (size_t)size);
}

void buffer_consume(struct buffer *buffer, size_t size)
{
    assert(size <= buffer->length);
    if (size == buffer->length) {
        buffer_truncate(buffer, 0);
        return;
    }
    buffer->data += size;
    buffer->length -= size;
}

void buffer_truncate(struct buffer *buffer, size_t length)
{
    assert(length <= buffer->length);
    if (!buffer->allocation)
        return;
    if (length == 0)
        buffer->data = buffer->allocation;
    buffer->length = length;
    buffer->data[length] = 0;
}

void buffer_trim(struct buffer *buffer)
{
    if (buffer->length == 0 && !buffer->failed)
        buffer_free(buffer);
}

const char *buffer_string(const struct buffer *buffer)
{
    return buffer->data ? (const char *)buffer->data : "";
}
