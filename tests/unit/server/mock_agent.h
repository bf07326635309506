/* The agent's end of a stream, under a test's control. */
#pragma once

#include "wire/agent_protocol.h"
#include "wire/stream.h"

#include "../base/fixtures.h"

/* Takes the next frame that is not void, if it has come. It lasts until the next call. */
static inline bool agent_receive(struct stream *agent, struct frame *ret_frame)
{
    for (;;) {
        size_t size, before = agent->received.length;
        int r = stream_peek(agent, ret_frame, &size);
        require(r >= 0);
        if (r == 0 && (stream_fill(agent) < 0 || agent->received.length == before))
            return false;
        if (r == 0)
            continue;
        static uint8_t payload[FRAME_PAYLOAD_MAX];
        if (ret_frame->payload.size > 0)
            ret_frame->payload.data = memcpy(payload, ret_frame->payload.data, ret_frame->payload.size);
        buffer_consume(&agent->received, size);
        if (ret_frame->type != FRAME_VOID)
            return true;
    }
}

static inline void agent_answer_hello(struct stream *agent, const struct frame *hello)
{
    require(hello->type == FRAME_HELLO);
    stream_send_control(agent, FRAME_HELLO, 0, hello->payload.data, hello->payload.size);
}
