#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

#include "fixtures.h"

#undef fail
#include <cmocka.h>

#define assert_contains(text, part)                           \
    do {                                                      \
        const char *whole = (text);                           \
        if (!strstr(whole, part))                             \
            fail_msg("\"%s\" is not in \"%s\"", part, whole); \
    } while (0)

/* Names the row of a table that failed. */
#define assert_row(condition, row)                         \
    do {                                                   \
        if (!(condition))                                  \
            fail_msg("for \"%s\": %s", (row), #condition); \
    } while (0)

/* The same sequence in every run. */
static inline size_t seeded_below(size_t bound)
{
    static unsigned short seed[3] = {1, 2, 3};
    return (size_t)nrand48(seed) % bound;
}

static inline void seeded_fill(uint8_t *data, size_t size)
{
    for (size_t i = 0; i < size; i++)
        data[i] = (uint8_t)seeded_below(256);
}
