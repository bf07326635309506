#include "gateway/websocket.h"

#include <sys/param.h>

enum {
    FINAL = 0x80,
    RESERVED = 0x70,
    OPCODE = 0x0f,
    CONTROL = 0x08,
    CONTINUATION = 0,

    MASKED = 0x80,
    SHORT_LENGTH_MAX = 125,
    LENGTH_IN_2_BYTES = 126,
    LENGTH_IN_8_BYTES = 127,
};

static size_t length_bytes(uint8_t length_code)
{
    return length_code == LENGTH_IN_8_BYTES ? 8 : length_code == LENGTH_IN_2_BYTES ? 2 : 0;
}

static void append_header(struct buffer *out, uint8_t first_byte, uint64_t length)
{
    uint8_t code = length > UINT16_MAX ? LENGTH_IN_8_BYTES : (uint8_t)MIN(length, LENGTH_IN_2_BYTES);
    uint8_t header[10] = {first_byte, code};
    size_t count = length_bytes(code);
    for (size_t i = 0; i < count; i++)
        header[2 + i] = (uint8_t)(length >> 8 * (count - 1 - i));
    buffer_append(out, header, 2 + count);
}

/* Returns 1 if it took a header, or a whole control frame. */
static int take_header(struct websocket *websocket, const struct scrubber *scrubber, struct buffer *in,
                       struct buffer *out)
{
    if (in->length < 2)
        return 0;
    uint8_t first = in->data[0];
    uint8_t code = in->data[1];
    if ((first & RESERVED) || (code & MASKED) || ((first & CONTROL) && code > SHORT_LENGTH_MAX))
        return -EPROTO;
    size_t size = 2 + (first & CONTROL ? code : length_bytes(code));
    if (in->length < size)
        return 0;

    if (first & CONTROL) {
        append_header(out, first, code);
        scrubber_pass_whole(scrubber, in->data + 2, code, out);
    } else {
        websocket->remaining = size == 2 ? code : 0;
        for (size_t i = 2; i < size; i++)
            websocket->remaining = websocket->remaining << 8 | in->data[i];
        websocket->in_frame = true;
        websocket->final = first & FINAL;
        if ((first & OPCODE) != CONTINUATION)
            websocket->opcode = first & OPCODE;
    }
    buffer_consume(in, size);
    return 1;
}

static void take_payload(struct websocket *websocket, struct scrubber *scrubber, struct buffer *in,
                         struct buffer *out)
{
    autofree_buffer struct buffer payload = {0};
    size_t size = (size_t)MIN(websocket->remaining, in->length);
    scrubber_feed(scrubber, in->data, size, &payload);
    buffer_consume(in, size);
    websocket->remaining -= size;
    websocket->in_frame = websocket->remaining > 0;

    bool ends_message = !websocket->in_frame && websocket->final;
    if (ends_message)
        scrubber_flush(scrubber, &payload);
    out->failed |= payload.failed;
    if (!ends_message && payload.length == 0)
        return;
    append_header(out, websocket->opcode | (ends_message ? FINAL : 0), payload.length);
    buffer_append(out, payload.data, payload.length);
    websocket->opcode = CONTINUATION;
}

int websocket_scrub(struct websocket *websocket, struct scrubber *scrubber, struct buffer *in,
                    struct buffer *out)
{
    while (in->length > 0) {
        int r = websocket->in_frame ? 1 : take_header(websocket, scrubber, in, out);
        if (r <= 0)
            return r;
        if (websocket->in_frame)
            take_payload(websocket, scrubber, in, out);
    }
    return 0;
}
