#include "base/text.h"
#include "cli/entry.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    struct entry entry;
    autofree_buffer struct buffer listing = {0};
    buffer_append(&listing, data, size);
    while (entry_next(&listing, &entry, &err) > 0) {
        char wrapped[PATH_MAX + 2];
        format_string(wrapped, sizeof(wrapped), "/%s/", entry.path);
        if (entry.mode > 0777 || strstr(wrapped, "/../") || strstr(wrapped, "/./") ||
            (entry.path[0] && strstr(wrapped, "//")))
            abort();
    }
    return 0;
}
