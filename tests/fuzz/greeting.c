/* The input as a client's first bytes: a ClientHello, or a request. More bytes never change a host that was
 * read. */
#include "gateway/greeting.h"

#include "../unit/base/fixtures.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct greeting whole = greeting_read(data, size);
    struct greeting part = greeting_read(data, size - size / 4);
    require(!part.names_host || (whole.names_host && string_equal(part.host.text, whole.host.text)));
    struct host again;
    if (whole.names_host)
        require(whole.complete && !whole.malformed &&
                host_parse(whole.host.text, strlen(whole.host.text), &again) == 0 &&
                string_equal(again.text, whole.host.text));
    return 0;
}
