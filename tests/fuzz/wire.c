/* The input as frames, each of whose payloads is read as an entry; and as the payload of a frame cut short.
 */
#include "wire/entry.h"
#include "wire/frame.h"

#include "../unit/base/fixtures.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_entry(struct reader payload)
{
    struct reader rest = payload;
    struct entry entry = get_entry(&rest);
    autofree_buffer struct buffer again = {0};
    put_entry(&again, &entry);
    for (struct reader list = entry.metadata; list_next(&list);)
        require(!list.failed);
    if (rest.failed)
        return;

    /* The same bytes, but for the top bit of the size. */
    size_t top = sizeof(uint32_t) + strlen(entry.path) + 1 + 2 * sizeof(uint32_t) + sizeof(uint64_t) - 1;
    require(entry.size <= INT64_MAX && again.length == payload.size - rest.size);
    again.data[top] |= payload.data[top] & 0x80;
    require(memcmp(again.data, payload.data, again.length) == 0);
}

static void check_frames(const uint8_t *data, size_t size)
{
    struct frame frame, unused;
    for (ssize_t used; (used = frame_parse(data, size, &frame)) > 0; data += used, size -= (size_t)used) {
        require((size_t)used <= size && frame.payload.size <= FRAME_PAYLOAD_MAX);
        if (frame.type == FRAME_VOID)
            continue;
        require(frame_parse(data, (size_t)used - 1, &unused) == 0);
        autofree_buffer struct buffer again = {0};
        frame_append(&again, frame.type, frame.channel, frame.payload.data, frame.payload.size);
        require(again.length == (size_t)used && memcmp(again.data, data, again.length) == 0);
        check_entry(frame.payload);
    }
}

/* Nothing in half a frame can pass for a frame, or outlast the zeros that follow it. */
static void check_resynchronisation(const uint8_t *data, size_t size)
{
    autofree_buffer struct buffer stream = {0};
    frame_append(&stream, FRAME_DATA, 1, data, size);
    size_t whole = stream.length, cut = (data[0] * 256U + data[size - 1]) % whole;
    memset(stream.data + cut, 0, whole - cut);
    frame_append(&stream, FRAME_HELLO, 0, NULL, 0);

    struct frame frame = {0};
    for (ssize_t used; frame.type == FRAME_VOID; buffer_consume(&stream, (size_t)used))
        require((used = frame_parse(stream.data, stream.length, &frame)) > 0);
    require(frame.type == FRAME_HELLO && stream.length == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    check_frames(data, size);
    check_entry((struct reader){.data = data, .size = size});
    if (size > 0 && size <= FRAME_PAYLOAD_MAX)
        check_resynchronisation(data, size);
    return 0;
}
