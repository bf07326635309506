#include "base/random.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

void random_bytes(void *data, size_t size)
{
    if (getentropy(data, size) < 0)
        abort();
}

void random_string(char *text, size_t length, const char *alphabet)
{
    size_t choices = strlen(alphabet);
    size_t unbiased_end = 256 - 256 % choices;
    for (size_t done = 0; done < length;) {
        uint8_t pool[64];
        random_bytes(pool, sizeof(pool));
        for (size_t i = 0; i < sizeof(pool) && done < length; i++)
            if (pool[i] < unbiased_end)
                text[done++] = alphabet[pool[i] % choices];
        explicit_bzero(pool, sizeof(pool));
    }
    text[length] = 0;
}
