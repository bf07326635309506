#include "wire/frame.h"

enum {
    START_MARK = 0xb7,
    END_MARK = 0xe5,
};

void frame_append(struct buffer *out, enum frame_type type, uint32_t channel, const void *payload,
                  size_t size)
{
    if (size > FRAME_PAYLOAD_MAX || !buffer_reserve(out, size + FRAME_OVERHEAD)) {
        out->failed = true;
        return;
    }
    put_u8(out, START_MARK);
    put_u8(out, (uint8_t)type);
    put_u32(out, (uint32_t)size);
    put_u32(out, channel);
    buffer_append(out, payload, size);
    put_u8(out, END_MARK);
}

ssize_t frame_parse(const uint8_t *data, size_t size, struct frame *ret_frame)
{
    size_t padding = 0;
    while (padding < size && data[padding] == 0)
        padding++;
    if (padding > 0) {
        *ret_frame = (struct frame){.type = FRAME_VOID};
        return (ssize_t)padding;
    }
    if (size > 0 && data[0] != START_MARK)
        return -EPROTO;
    if (size < FRAME_HEADER_SIZE)
        return 0;

    struct reader header = {.data = data + 1, .size = FRAME_HEADER_SIZE - 1};
    uint8_t type = get_u8(&header);
    size_t payload_size = get_u32(&header);
    uint32_t channel = get_u32(&header);
    if (payload_size > FRAME_PAYLOAD_MAX)
        return -EPROTO;
    if (size < payload_size + FRAME_OVERHEAD)
        return 0;

    uint8_t end_mark = data[FRAME_HEADER_SIZE + payload_size];
    if (end_mark != END_MARK && end_mark != 0)
        return -EPROTO;
    *ret_frame = (struct frame){
        .type = end_mark == END_MARK ? type : FRAME_VOID,
        .channel = channel,
        .payload = {.data = data + FRAME_HEADER_SIZE, .size = payload_size},
    };
    return (ssize_t)(payload_size + FRAME_OVERHEAD);
}
