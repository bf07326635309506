#include "gateway/sealed_files.h"

#include <fcntl.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <string.h>

#include "base/file.h"
#include "base/random.h"

#define MARK "BERMSEAL\1"
#define UNFINISHED_NAME ".new"

enum {
    MARK_SIZE = sizeof(MARK) - 1,
    NONCE_SIZE = 12,
    TAG_SIZE = 16,
    OVERHEAD = MARK_SIZE + NONCE_SIZE + TAG_SIZE,
    FILE_SIZE_MAX = 1 << 20,
};

/* Seals `plain` into `sealed`, or the reverse. `sealed` starts with the mark and the nonce either way. */
static bool run_cipher(const struct sealed_files *files, const char *name, bool sealing, uint8_t *sealed,
                       uint8_t *plain, size_t plain_size)
{
    const uint8_t *nonce = sealed + MARK_SIZE;
    uint8_t *text = sealed + MARK_SIZE + NONCE_SIZE;
    uint8_t *tag = text + plain_size;
    int size;
    EVP_CIPHER_CTX *cipher = EVP_CIPHER_CTX_new();
    bool done =
        cipher && EVP_CipherInit_ex(cipher, EVP_aes_256_gcm(), NULL, files->key, nonce, sealing) == 1 &&
        EVP_CipherUpdate(cipher, NULL, &size, (const uint8_t *)name, (int)strlen(name)) == 1 &&
        EVP_CipherUpdate(cipher, sealing ? text : plain, &size, sealing ? plain : text, (int)plain_size) ==
            1 &&
        (sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_SET_TAG, TAG_SIZE, tag) == 1) &&
        EVP_CipherFinal_ex(cipher, tag, &size) == 1 &&
        (!sealing || EVP_CIPHER_CTX_ctrl(cipher, EVP_CTRL_GCM_GET_TAG, TAG_SIZE, tag) == 1);
    EVP_CIPHER_CTX_free(cipher);
    return done;
}

int sealed_write(const struct sealed_files *files, const char *name, const struct buffer *contents,
                 struct error *err)
{
    size_t size = contents->length + OVERHEAD;
    autofree uint8_t *sealed = contents->failed || size > FILE_SIZE_MAX ? NULL : malloc(size);
    if (!sealed)
        return fail(err, -ENOMEM, "seal %s", name);
    memcpy(sealed, MARK, MARK_SIZE);
    random_bytes(sealed + MARK_SIZE, NONCE_SIZE);
    if (!run_cipher(files, name, true, sealed, contents->data, contents->length))
        return fail(err, -EIO, "seal %s", name);

    autoclose int file =
        openat(files->directory, UNFINISHED_NAME, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    int r = file < 0 ? negative_errno() : write_all(file, sealed, size);
    if (r == 0 &&
        (fsync(file) < 0 || renameat(files->directory, UNFINISHED_NAME, files->directory, name) < 0 ||
         fsync(files->directory) < 0))
        r = negative_errno();
    return r < 0 ? fail(err, r, "store %s", name) : 0;
}

int sealed_remove(const struct sealed_files *files, const char *name, struct error *err)
{
    if ((unlinkat(files->directory, name, 0) < 0 && errno != ENOENT) || fsync(files->directory) < 0)
        return fail_errno(err, "remove %s", name);
    return 0;
}

int sealed_read(const struct sealed_files *files, const char *name, struct buffer *contents,
                struct error *err)
{
    autofree_buffer struct buffer sealed = {0};
    int r = read_file_at(files->directory, name, FILE_SIZE_MAX, &sealed);
    if (r < 0)
        return fail(err, r, "read %s", name);
    if (sealed.length <= OVERHEAD || memcmp(sealed.data, MARK, MARK_SIZE) != 0)
        return refuse(err, -EBADMSG, "%s is damaged, or a later version of berm wrote it", name);

    size_t size = sealed.length - OVERHEAD;
    uint8_t *plain = buffer_reserve(contents, size);
    if (!plain)
        return fail(err, -ENOMEM, "read %s", name);
    if (!run_cipher(files, name, false, sealed.data, plain, size)) {
        explicit_bzero(plain, size);
        return refuse(err, -EBADMSG, "%s is damaged, or was sealed with another " SEALING_KEY_NAME, name);
    }
    buffer_commit(contents, size);
    return 0;
}
