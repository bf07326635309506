#include <string.h>

#include "../unit/http/transcript.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    struct multipart reader;
    autofree char *content_type = strndup((const char *)data, size);
    if (multipart_init(&reader, content_type, &err) == 0 && reader.delimiter_size >= sizeof(reader.delimiter))
        abort();

    /* How the bytes arrive must not change what they mean. */
    autofree_buffer struct buffer whole = {0}, pieces = {0};
    if (multipart_transcript(data, size, size, &whole) != multipart_transcript(data, size, 3, &pieces) ||
        whole.length != pieces.length ||
        memcmp(buffer_string(&whole), buffer_string(&pieces), whole.length) != 0)
        abort();
    return 0;
}
