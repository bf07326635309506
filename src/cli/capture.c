#include "cli/capture.h"

#include <sys/param.h>

void capture_add(struct capture *capture, const uint8_t *data, size_t size)
{
    size_t for_head = capture->dropped > 0 ? 0 : MIN(size, CAPTURE_PART_SIZE - capture->head.length);
    buffer_append(&capture->head, data, for_head);
    buffer_append(&capture->tail, data + for_head, size - for_head);
    if (capture->tail.length > CAPTURE_PART_SIZE) {
        size_t excess = capture->tail.length - CAPTURE_PART_SIZE;
        buffer_consume(&capture->tail, excess);
        capture->dropped += excess;
    }
}

void capture_skip(struct capture *capture, uint64_t size)
{
    capture->dropped += capture->tail.length + size;
    buffer_truncate(&capture->tail, 0);
}

json_t *capture_to_json(const struct capture *capture)
{
    autofree_buffer struct buffer text = {.failed = capture->head.failed || capture->tail.failed};
    buffer_append(&text, capture->head.data, capture->head.length);
    if (capture->dropped > 0)
        buffer_printf(&text, "\n[berm: %llu bytes dropped]\n", (unsigned long long)capture->dropped);
    buffer_append(&text, capture->tail.data, capture->tail.length);
    return text.failed ? NULL : json_lossy_bytes(buffer_string(&text), text.length);
}

void capture_free(struct capture *capture)
{
    buffer_free(&capture->head);
    buffer_free(&capture->tail);
}
