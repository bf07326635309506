#include "wire/message.h"

#include <endian.h>
#include <string.h>

void put_u8(struct buffer *message, uint8_t value)
{
    buffer_append(message, &value, sizeof(value));
}

void put_u32(struct buffer *message, uint32_t value)
{
    value = htole32(value);
    buffer_append(message, &value, sizeof(value));
}

void put_u64(struct buffer *message, uint64_t value)
{
    value = htole64(value);
    buffer_append(message, &value, sizeof(value));
}

void put_bytes(struct buffer *message, const void *data, size_t size)
{
    if (size > UINT32_MAX)
        message->failed = true;
    put_u32(message, (uint32_t)size);
    buffer_append(message, data, size);
}

void put_string(struct buffer *message, const char *string)
{
    put_bytes(message, string, strlen(string) + 1);
}

static struct reader take(struct reader *reader, size_t size)
{
    if (reader->failed || size > reader->size) {
        *reader = (struct reader){.failed = true};
        return *reader;
    }
    struct reader taken = {.data = reader->data, .size = size};
    if (size > 0) {
        reader->data += size;
        reader->size -= size;
    }
    return taken;
}

static uint64_t get_integer(struct reader *reader, size_t size)
{
    struct reader field = take(reader, size);
    uint64_t value = 0;
    for (size_t i = 0; i < field.size; i++)
        value |= (uint64_t)field.data[i] << (8 * i);
    return value;
}

uint8_t get_u8(struct reader *reader)
{
    return (uint8_t)get_integer(reader, sizeof(uint8_t));
}

uint32_t get_u32(struct reader *reader)
{
    return (uint32_t)get_integer(reader, sizeof(uint32_t));
}

uint64_t get_u64(struct reader *reader)
{
    return get_integer(reader, sizeof(uint64_t));
}

struct reader get_bytes(struct reader *reader)
{
    uint32_t size = get_u32(reader);
    return take(reader, size);
}

const char *get_string(struct reader *reader)
{
    struct reader field = get_bytes(reader);
    if (field.size == 0 || memchr(field.data, 0, field.size) != field.data + field.size - 1) {
        *reader = (struct reader){.failed = true};
        return "";
    }
    return (const char *)field.data;
}

struct reader get_list(struct reader *reader)
{
    struct reader list = get_bytes(reader);
    struct reader rest = list;
    while (list_next(&rest))
        continue;
    if (rest.failed) {
        *reader = rest;
        return rest;
    }
    return list;
}

const char *list_next(struct reader *list)
{
    return list->size > 0 ? get_string(list) : NULL;
}
