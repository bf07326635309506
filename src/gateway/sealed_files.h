/* Files that only the holder of the sealing key can read or alter: "BERMSEAL", a format byte (1), a 12-byte
 * nonce, then AES-256-GCM's output and tag. The file's name is authenticated too, so files cannot be swapped.
 */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "wire/gateway_protocol.h"

struct sealed_files {
    int directory;
    uint8_t key[SEALING_KEY_SIZE];
};

/* These two return once the change is on disk. A file is replaced whole or not at all. */
must_check int sealed_write(const struct sealed_files *files, const char *name, const struct buffer *contents,
                            struct error *err);
must_check int sealed_remove(const struct sealed_files *files, const char *name, struct error *err);

/* -ENOENT if it is missing, and -EBADMSG if it is damaged or was sealed with another key. */
must_check int sealed_read(const struct sealed_files *files, const char *name, struct buffer *contents,
                           struct error *err);
