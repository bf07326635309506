/* One end of the framed stream, over a non-blocking descriptor. Control frames overtake queued bulk. */
#pragma once

#include "wire/frame.h"

struct stream {
    int fd;
    struct buffer received;
    struct buffer sending; /* in final order; may start in the middle of a frame */
    struct buffer bulk;    /* whole frames that wait behind control */
};

void stream_close(struct stream *stream);

void stream_send_control(struct stream *stream, enum frame_type type, uint32_t channel, const void *payload,
                         size_t size);
void stream_send_bulk(struct stream *stream, enum frame_type type, uint32_t channel, const void *payload,
                      size_t size);
void stream_send_credit(struct stream *stream, uint32_t channel, uint32_t amount);

/* Voids whatever frame an earlier writer left unfinished. */
void stream_send_padding(struct stream *stream);

/* Forgets all that is not written yet, even half a frame. */
void stream_discard_output(struct stream *stream);

size_t stream_backlog(const struct stream *stream);

/* Writes what the descriptor takes. */
must_check int stream_flush(struct stream *stream);

/* Reads once, a bounded amount. -EPIPE at the end of the stream. */
must_check int stream_fill(struct stream *stream);

/* Returns 1 and a frame that is valid until the next call on `received`, 0 if none is complete, or -EPROTO.
 * The caller consumes `ret_size` bytes of `received` when it is done with the frame. */
must_check int stream_peek(const struct stream *stream, struct frame *ret_frame, size_t *ret_size);

/* Frees the buffers that are empty. */
void stream_trim(struct stream *stream);
