/* A command's stream, application/vnd.berm.stream: frames of a kind, a 4-byte big-endian length and a
 * payload.
 */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct stream_sink {
    /* `fd` says which of this process's streams the bytes belong on. */
    int (*on_output)(void *context, int fd, const uint8_t *data, size_t size, struct error *err);
    int (*on_start)(void *context, json_int_t pid, struct error *err); /* may be NULL */
    void (*on_gap)(void *context, json_int_t dropped);
    void *context;
};

struct stream {
    json_t *end;     /* the end frame's object, once it has come */
    json_t *failure; /* the error frame's */
};

void stream_free(struct stream *stream);
#define autofree_stream __attribute__((cleanup(stream_free)))

/* Consumes the whole frames in `input`. An error frame gives -EREMOTEIO. */
must_check int stream_feed(struct stream *stream, struct buffer *input, const struct stream_sink *sink,
                           struct error *err);

struct http_client;

/* Reads a reply to its end, however long that takes. It may lack an end frame. */
must_check int stream_read(struct stream *stream, struct http_client *http, const struct stream_sink *sink,
                           struct error *err);

/* Members for a sink that passes everything on to the user. */
int stream_pass_output(void *context, int fd, const uint8_t *data, size_t size, struct error *err);
void stream_report_gap(void *context, json_int_t dropped);
