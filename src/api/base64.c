#include "api/base64.h"

#include <limits.h>
#include <openssl/evp.h>
#include <string.h>

void base64_encode(struct buffer *text, const uint8_t *data, size_t size)
{
    uint8_t *room = size < INT_MAX / 2 ? buffer_reserve(text, (size + 2) / 3 * 4) : NULL;
    if (room)
        buffer_commit(text, (size_t)EVP_EncodeBlock(room, data, (int)size));
    else
        text->failed = true;
}

int base64_decode(struct buffer *data, const char *text)
{
    size_t length = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_");
    size_t padding = (4 - length % 4) % 4;
    if (padding == 3 || length > INT_MAX / 2 ||
        (text[length] && strcmp(text + length, &"=="[2 - padding]) != 0))
        return -EINVAL;

    /* OpenSSL reads only the standard form. */
    autofree_buffer struct buffer standard = {0};
    buffer_append(&standard, text, length);
    buffer_append(&standard, "==", padding);
    uint8_t *room = buffer_reserve(data, standard.length / 4 * 3);
    if (standard.failed || !room)
        return -ENOMEM;
    for (size_t i = 0; i < length; i++)
        standard.data[i] = standard.data[i] == '-' ? '+' : standard.data[i] == '_' ? '/' : standard.data[i];
    int size = length > 0 ? EVP_DecodeBlock(room, standard.data, (int)standard.length) : 0;
    if (size < 0)
        return -EINVAL;
    buffer_commit(data, (size_t)size - padding);
    return 0;
}
