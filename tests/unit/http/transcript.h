#pragma once

#include <sys/param.h>

#include "base/buffer.h"
#include "http/multipart.h"

/* Reads a body with the boundary "B", arriving `step` bytes at a time, into "[name|file]data;" for each part.
 * Returns the last event, or the refusal. */
static inline int multipart_transcript(const uint8_t *data, size_t size, size_t step,
                                       struct buffer *transcript)
{
    struct error err;
    struct multipart reader;
    int event = multipart_init(&reader, "multipart/form-data; boundary=B", &err);
    for (size_t start = 0, end = 0; event >= 0 && event != MULTIPART_END;) {
        size_t consumed = 0;
        event = multipart_next(&reader, data + start, end - start, &consumed, &err);
        if (event == MULTIPART_PART_BEGIN)
            buffer_printf(transcript, "[%s|%s]", reader.field_name, reader.file_name);
        if (event == MULTIPART_PART_DATA)
            buffer_append(transcript, data + start, consumed);
        if (event == MULTIPART_PART_END)
            buffer_append_string(transcript, ";");
        start += consumed;
        if (event == MULTIPART_NEED_MORE && end - start >= 16384)
            abort();
        if (event == MULTIPART_NEED_MORE && end == size)
            break;
        if (event == MULTIPART_NEED_MORE)
            end = MIN(size, end + step);
    }
    return event;
}
