/* What berm adds to Jansson. */
#pragma once

#include <jansson.h>

#include "base/buffer.h"

static inline void release_json(json_t **value)
{
    json_decref(*value);
}

#define autojson __attribute__((cleanup(release_json)))

/* A JSON string from bytes that need not be UTF-8, such as a file name in a sandbox. */
json_t *json_lossy_bytes(const void *data, size_t size);
json_t *json_lossy_string(const char *text);

/* Appends the value in compact form. A NULL value marks the buffer as failed. */
void append_json(struct buffer *buffer, const json_t *value);

/* The member if it is a string, else NULL. */
const char *json_string_member(const json_t *object, const char *name);
