#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/random.h"

const char *after_prefix(const char *string, const char *prefix)
{
    size_t length = strlen(prefix);
    return strncmp(string, prefix, length) == 0 ? string + length : NULL;
}

bool copy_string(char *target, size_t size, const char *source)
{
    return format_string(target, size, "%s", source);
}

bool format_string(char *target, size_t size, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(target, size, format, arguments);
    va_end(arguments);
    return length >= 0 && (size_t)length < size;
}

int parse_unsigned(const char *text, uint64_t max, uint64_t *ret_value)
{
    if (!*text || text[strspn(text, "0123456789")])
        return -EINVAL;
    errno = 0;
    uint64_t value = strtoull(text, NULL, 10);
    if (errno || value > max)
        return -ERANGE;
    *ret_value = value;
    return 0;
}

bool is_valid_name(const char *name)
{
    size_t length = strspn(name, ID_ALPHABET "-_.");
    return length > 0 && length <= NAME_LENGTH_MAX && !name[length] && strchr(ID_ALPHABET, name[0]);
}

bool is_sandbox_id(const char *id)
{
    return strspn(id, ID_ALPHABET) == SANDBOX_ID_LENGTH && !id[SANDBOX_ID_LENGTH];
}

bool is_digest(const char *digest)
{
    return strspn(digest, HEX_ALPHABET) == DIGEST_LENGTH && !digest[DIGEST_LENGTH];
}

void hex_encode(const uint8_t *data, size_t size, char *hex)
{
    for (size_t i = 0; i < size; i++) {
        *hex++ = HEX_ALPHABET[data[i] >> 4];
        *hex++ = HEX_ALPHABET[data[i] & 15];
    }
    *hex = 0;
}

/* The length of the valid UTF-8 sequence that starts `bytes`, or 0. */
static size_t sequence_length(const uint8_t *bytes, size_t size)
{
    static const uint32_t smallest[] = {0, 0, 0x80, 0x800, 0x10000};
    if (bytes[0] < 0x80)
        return 1;
    size_t length = (size_t)__builtin_clz(~((uint32_t)bytes[0] << 24));
    if (length < 2 || length > 4 || length > size)
        return 0;

    uint32_t point = bytes[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((bytes[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (bytes[i] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point < smallest[length] || point > 0x10ffff || surrogate ? 0 : length;
}

void append_utf8(struct buffer *buffer, const void *data, size_t size)
{
    const uint8_t *bytes = data;
    size_t run_start = 0;
    for (size_t i = 0; i < size;) {
        size_t length = sequence_length(bytes + i, size - i);
        if (length > 0) {
            i += length;
            continue;
        }
        buffer_append(buffer, bytes + run_start, i - run_start);
        buffer_append_string(buffer, "\xef\xbf\xbd");
        run_start = ++i;
    }
    if (size > run_start)
        buffer_append(buffer, bytes + run_start, size - run_start);
}

void append_printable(struct buffer *buffer, const char *text)
{
    const uint8_t *bytes = (const uint8_t *)text;
    for (size_t i = 0, size = strlen(text); i < size;) {
        size_t length = sequence_length(bytes + i, size - i);
        bool c1_control = length == 2 && bytes[i] == 0xc2 && bytes[i + 1] < 0xa0;
        if (length == 0 || bytes[i] < 0x20 || bytes[i] == 0x7f || c1_control) {
            buffer_printf(buffer, "\\x%02x", bytes[i++]);
            continue;
        }
        buffer_append(buffer, bytes + i, length);
        i += length;
    }
}
