/* Overwrites secrets in a stream with as many asterisks, so that lengths stay as they are. Letter case is
 * ignored.
 *
 * A secret may arrive in pieces, so the end of the stream so far is held back: the trailing run of characters
 * that a token could consist of. Holding back only what matches a secret's start would be less, and would let
 * a workload that can have guesses echoed learn the secret one character at a time. */
#pragma once

#include "base/buffer.h"

/* A zeroed one passes everything at once. */
struct scrubber {
    struct buffer patterns; /* strings, in lower case */
    size_t longest;
    bool in_token[256];
    struct buffer held_lower;
    struct buffer held_output;
};

void scrubber_free(struct scrubber *scrubber);
bool scrubber_is_active(const struct scrubber *scrubber);

/* Adds the text, and the ways that JSON and URLs spell it. */
void scrubber_add(struct scrubber *scrubber, const char *secret);

/* The same, less the padding, which is cut from `encoded`. */
void scrubber_add_base64(struct scrubber *scrubber, struct buffer *encoded);

/* These mark `out` as failed if the scrubber has run out of memory at any point. */
void scrubber_feed(struct scrubber *scrubber, const void *data, size_t size, struct buffer *out);
void scrubber_flush(struct scrubber *scrubber, struct buffer *out);

/* For a text that is whole, and no part of the stream. */
void scrubber_pass_whole(const struct scrubber *scrubber, const void *data, size_t size, struct buffer *out);
