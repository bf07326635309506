/* Frames on the byte stream between the server and an agent:
 *
 *   start mark (1) | type (1) | payload size (4) | channel (4) | payload | end mark (1)
 *
 * A server may die in the middle of a frame. Its successor first sends FRAME_SIZE_MAX zeros: they complete
 * that frame with an end mark of zero, which voids it, and the rest are skipped as padding. */
#pragma once

#include <sys/types.h>

#include "wire/message.h"

enum {
    FRAME_HEADER_SIZE = 10,
    FRAME_OVERHEAD = FRAME_HEADER_SIZE + 1,
    FRAME_PAYLOAD_MAX = 256 * 1024,
    FRAME_SIZE_MAX = FRAME_PAYLOAD_MAX + FRAME_OVERHEAD,
};

enum frame_type {
    FRAME_VOID = 0, /* padding or a voided frame */

    /* Both ways. */
    FRAME_HELLO = 1,  /* nonce, version. Ends every channel. The answer repeats the nonce. */
    FRAME_CREDIT = 2, /* u32: the peer may send that much more on this channel */

    /* To the agent. */
    FRAME_OPEN = 3,   /* u8 operation, then its arguments */
    FRAME_DATA = 4,   /* input bytes; uses credit */
    FRAME_END = 5,    /* no more input */
    FRAME_CANCEL = 6, /* the channel is over, with no answer */

    /* To the server. */
    FRAME_ITEM = 7, /* one piece of a streamed result; uses credit */
    FRAME_DONE = 8, /* u32 errno, then the result if that is 0, else a string */
};

struct frame {
    uint8_t type;
    uint32_t channel;
    struct reader payload;
};

/* Marks the buffer as failed if the payload is too large. */
void frame_append(struct buffer *out, enum frame_type type, uint32_t channel, const void *payload,
                  size_t size);

/* Returns how many bytes the next frame takes, 0 if it is not all there yet, or -EPROTO. */
must_check ssize_t frame_parse(const uint8_t *data, size_t size, struct frame *ret_frame);
