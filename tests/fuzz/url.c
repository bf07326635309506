#include "http/url.h"
#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = strndup((const char *)data, size);
    autofree_buffer struct buffer name = {0}, value = {0};
    for (const char *cursor = text; query_next(&cursor, &name, &value) > 0;)
        if (strlen(buffer_string(&name)) != name.length || strlen(buffer_string(&value)) != value.length)
            abort();

    autofree_buffer struct buffer encoded = {0}, decoded = {0};
    if (url_decode((const char *)data, size, false, &decoded) == 0 && decoded.length > size)
        abort();
    buffer_truncate(&decoded, 0);
    url_encode(&encoded, text);
    if (url_decode(buffer_string(&encoded), encoded.length, true, &decoded) < 0 ||
        !string_equal(buffer_string(&decoded), text))
        abort();
    return 0;
}
