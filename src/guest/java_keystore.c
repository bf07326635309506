/* A store is a magic number, a version, a count, the entries, and a SHA-1 over the password, a fixed phrase
 * and all of that. Numbers are big-endian. */
#include "guest/java_keystore.h"

#include <endian.h>
#include <sha1.h>

#include "base/text.h"
#include "guest/pem.h"

static const uint8_t MAGIC_AND_VERSION[] = {0xfe, 0xed, 0xfe, 0xed, 0, 0, 0, 2};
static const uint8_t DIGEST_PREFIX[] = "\0c\0h\0a\0n\0g\0e\0i\0t"
                                       "Mighty Aphrodite";

enum {
    COUNT_OFFSET = sizeof(MAGIC_AND_VERSION),
    HEADER_SIZE = COUNT_OFFSET + sizeof(uint32_t),
    TRUSTED_CERTIFICATE_TAG = 2,
};

static void compute_digest(const uint8_t *data, size_t size, uint8_t ret_digest[SHA1_DIGEST_LENGTH])
{
    SHA1_CTX hash;
    SHA1Init(&hash);
    SHA1Update(&hash, DIGEST_PREFIX, sizeof(DIGEST_PREFIX) - 1);
    SHA1Update(&hash, data, size);
    SHA1Final(ret_digest, &hash);
}

static bool is_default_store(const struct buffer *store)
{
    if (store->length < HEADER_SIZE + SHA1_DIGEST_LENGTH ||
        memcmp(store->data, MAGIC_AND_VERSION, sizeof(MAGIC_AND_VERSION)) != 0)
        return false;
    uint8_t digest[SHA1_DIGEST_LENGTH];
    size_t covered = store->length - sizeof(digest);
    compute_digest(store->data, covered, digest);
    return memcmp(digest, store->data + covered, sizeof(digest)) == 0;
}

static void append_number(struct buffer *store, uint64_t number, size_t size)
{
    uint64_t bytes = htobe64(number);
    buffer_append(store, (const uint8_t *)&bytes + sizeof(bytes) - size, size);
}

static void append_text(struct buffer *store, const char *text)
{
    append_number(store, strlen(text), sizeof(uint16_t));
    buffer_append_string(store, text);
}

/* Under the alias that Debian's own tool would give it, so that an update replaces the entry. */
static void append_entry(struct buffer *store, unsigned number, struct pem certificate)
{
    char alias[40];
    format_string(alias, sizeof(alias), "debian:berm-%u.pem", number);
    autofree_buffer struct buffer der = {0};
    pem_append_der(certificate, &der);
    store->failed |= der.failed;

    append_number(store, TRUSTED_CERTIFICATE_TAG, sizeof(uint32_t));
    append_text(store, alias);
    append_number(store, 0, sizeof(uint64_t)); /* when it was added */
    append_text(store, "X.509");
    append_number(store, der.length, sizeof(uint32_t));
    buffer_append(store, der.data, der.length);
}

bool java_keystore_add(struct buffer *store, const char *certificates)
{
    if (!is_default_store(store))
        return false;
    buffer_truncate(store, store->length - SHA1_DIGEST_LENGTH);
    unsigned added = 0;
    for (struct pem certificate; pem_next(&certificates, &certificate);)
        append_entry(store, ++added, certificate);

    uint32_t count;
    memcpy(&count, store->data + COUNT_OFFSET, sizeof(count));
    count = htobe32(be32toh(count) + added);
    memcpy(store->data + COUNT_OFFSET, &count, sizeof(count));
    uint8_t digest[SHA1_DIGEST_LENGTH];
    compute_digest(store->data, store->length, digest);
    buffer_append(store, digest, sizeof(digest));
    return true;
}
