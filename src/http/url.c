#include "http/url.h"

#include <string.h>

static int hex_value(char digit)
{
    if (digit >= '0' && digit <= '9')
        return digit - '0';
    int lower = digit | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

int url_decode(const char *text, size_t size, bool plus_is_space, struct buffer *decoded)
{
    uint8_t *room = buffer_reserve(decoded, size);
    if (!room)
        return -ENOMEM;

    size_t length = 0;
    for (size_t i = 0; i < size; i++) {
        uint8_t byte = (uint8_t)text[i];
        if (byte == '%') {
            int high = size - i > 2 ? hex_value(text[i + 1]) : -1;
            int low = high >= 0 ? hex_value(text[i + 2]) : -1;
            byte = low >= 0 ? (uint8_t)(high << 4 | low) : 0;
            i += 2;
        } else if (byte == '+' && plus_is_space) {
            byte = ' ';
        }
        if (byte == 0) {
            buffer_commit(decoded, 0);
            return -EINVAL;
        }
        room[length++] = byte;
    }
    buffer_commit(decoded, length);
    return 0;
}

void url_encode(struct buffer *encoded, const char *text)
{
    while (*text) {
        size_t run = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-._~");
        buffer_append(encoded, text, run);
        text += run;
        if (*text)
            buffer_printf(encoded, "%%%02X", (uint8_t)*text++);
    }
}

int query_next(const char **cursor, struct buffer *name, struct buffer *value)
{
    const char *pair = *cursor + strspn(*cursor, "&");
    if (!*pair)
        return 0;
    const char *name_end = pair + strcspn(pair, "=&");
    const char *value_start = name_end + (*name_end == '=');
    size_t value_size = strcspn(value_start, "&");

    buffer_truncate(name, 0);
    buffer_truncate(value, 0);
    int r = url_decode(pair, (size_t)(name_end - pair), true, name);
    if (r >= 0)
        r = url_decode(value_start, value_size, true, value);
    if (r < 0)
        return r;
    *cursor = value_start + value_size;
    return 1;
}
