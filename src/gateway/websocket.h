/* Scrubs a server's WebSocket frames (RFC 6455), with no extension in use. A message's bytes are passed on as
 * they come, so a frame that arrives in pieces leaves as several fragments. */
#pragma once

#include "gateway/scrubber.h"

/* Starts zeroed. */
struct websocket {
    uint64_t remaining; /* of the data frame that is arriving */
    bool in_frame;
    bool final;
    uint8_t opcode; /* of the next fragment to leave */
};

/* Consumes what it can of `in`. -EPROTO for a frame that is masked, or uses an extension. */
must_check int websocket_scrub(struct websocket *websocket, struct scrubber *scrubber, struct buffer *in,
                               struct buffer *out);
