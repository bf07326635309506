/* A request's body, inflated if it came gzipped, a bounded amount at a time. */
#pragma once

#include <zlib.h>

#include "base/error.h"
#include "http/server.h"
#include "wire/message.h"

struct body_reader {
    struct http_exchange *exchange;
    bool gzip;
    bool member_ended;
    z_stream inflater;
    struct buffer inflated;
};

/* `reader` comes zeroed, and must be released either way. */
must_check int body_reader_init(struct body_reader *reader, struct http_exchange *exchange,
                                struct error *err);
void body_reader_release(struct body_reader *reader);

/* The bytes at hand, and whether they are the last. */
must_check int body_reader_peek(struct body_reader *reader, struct reader *ret_bytes, bool *ret_last,
                                struct error *err);
void body_reader_consume(struct body_reader *reader, size_t size);
