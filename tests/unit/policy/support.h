#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "base/error.h"

/* cmocka has a macro of the same name. */
#undef fail
#include <cmocka.h>

#define MIB (1ULL << 20)
#define GIB (1ULL << 30)

static inline void assert_mentions(const struct error *err, const char *part)
{
    if (!strstr(err->message, part))
        fail_msg("expected `%s` in `%s`", part, err->message);
}

static inline void assert_succeeded(int result, const struct error *err)
{
    if (result < 0)
        fail_msg("%s", err->message);
}

/* The same sequence on every run and every machine. */
static inline uint64_t seeded_below(uint64_t bound)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005ULL + 1442695040888963407ULL;
    return (state >> 16) % bound;
}
