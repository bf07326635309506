#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text.h"

#undef fail
#include <cmocka.h>

#define assert_contains(text, part)                           \
    do {                                                      \
        const char *whole = (text);                           \
        if (!strstr(whole, part))                             \
            fail_msg("\"%s\" is not in \"%s\"", part, whole); \
    } while (0)
