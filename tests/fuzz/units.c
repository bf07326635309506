#include "policy/units.h"

#include <string.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = strndup((const char *)data, size);
    if (!text)
        return 0;

    struct error err;
    uint64_t amount;
    uint64_t again;
    if (duration_parse(text, &amount, &err) == 0 &&
        (duration_parse(duration_format(amount).text, &again, &err) < 0 || again != amount))
        abort();
    if (size_parse(text, &amount, &err) == 0 && amount % (1 << 20) == 0 &&
        (size_parse(size_format(amount).text, &again, &err) < 0 || again != amount))
        abort();

    uint32_t millicpus;
    uint32_t millicpus_again;
    if (cpus_parse(text, &millicpus, &err) == 0 &&
        (cpus_parse(cpus_format(millicpus).text, &millicpus_again, &err) < 0 || millicpus_again != millicpus))
        abort();
    return 0;
}
