#include "sandbox/digest.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

static struct digest in_hex(const uint8_t *bytes)
{
    if (!bytes)
        abort();
    struct digest digest;
    hex_encode(bytes, SHA256_DIGEST_LENGTH, digest.hex);
    return digest;
}

struct digest digest_of(const void *data, size_t size)
{
    uint8_t bytes[SHA256_DIGEST_LENGTH];
    return in_hex(SHA256(data, size, bytes));
}

struct digest keyed_digest_of(const char *key, const char *text)
{
    uint8_t bytes[SHA256_DIGEST_LENGTH];
    return in_hex(
        HMAC(EVP_sha256(), key, (int)strlen(key), (const uint8_t *)text, strlen(text), bytes, NULL));
}

bool secrets_equal(const char *offered, const char *expected)
{
    size_t length = strlen(expected);
    return strlen(offered) == length && CRYPTO_memcmp(offered, expected, length) == 0;
}
