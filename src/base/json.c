#include "base/json.h"

#include "base/text.h"

json_t *json_lossy_bytes(const void *data, size_t size)
{
    autofree_buffer struct buffer text = {0};
    append_utf8(&text, data, size);
    return text.failed ? NULL : json_stringn_nocheck(buffer_string(&text), text.length);
}

json_t *json_lossy_string(const char *text)
{
    return json_lossy_bytes(text, strlen(text));
}

static int append_piece(const char *piece, size_t size, void *buffer)
{
    buffer_append(buffer, piece, size);
    return 0;
}

void append_json(struct buffer *buffer, const json_t *value)
{
    if (json_dump_callback(value, append_piece, buffer,
                           JSON_COMPACT | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15)) < 0)
        buffer->failed = true;
}

const char *json_string_member(const json_t *object, const char *name)
{
    return json_string_value(json_object_get(object, name));
}
