#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/buffer.h"

enum {
    NAME_LENGTH_MAX = 63, /* of a policy, key or image */
    NAME_SIZE = NAME_LENGTH_MAX + 1,
    SANDBOX_ID_LENGTH = 20,
    SANDBOX_ID_SIZE = SANDBOX_ID_LENGTH + 1,
    DIGEST_LENGTH = 64, /* SHA-256 in hex */
    DIGEST_SIZE = DIGEST_LENGTH + 1,
};

#define NAME_RULE "1 to 63 lower-case letters, digits, '-', '_' and '.', starting with a letter or digit"

static inline bool string_equal(const char *a, const char *b)
{
    return strcmp(a, b) == 0;
}

/* What follows `prefix` in `string`, or NULL if it does not start so. */
const char *after_prefix(const char *string, const char *prefix);

/* False if the result did not fit. It is then cut short, and still ends with a NUL. */
bool copy_string(char *target, size_t size, const char *source);
bool format_string(char *target, size_t size, const char *format, ...) printf_like(3, 4);

/* Decimal digits and nothing else. -EINVAL, or -ERANGE above `max`. */
must_check int parse_unsigned(const char *text, uint64_t max, uint64_t *ret_value);

/* Names, ids and digests that pass are safe as one component of a path. */
bool is_valid_name(const char *name);
bool is_sandbox_id(const char *id);
bool is_digest(const char *digest);

/* Writes 2 * size digits and a NUL. */
void hex_encode(const uint8_t *data, size_t size, char *hex);

/* Appends the bytes as UTF-8, with U+FFFD for each that is not part of a valid sequence. */
void append_utf8(struct buffer *buffer, const void *data, size_t size);

/* Appends text that is safe on a terminal or in a log line: controls and invalid bytes become \xNN. */
void append_printable(struct buffer *buffer, const char *text);
