#pragma once

#include <stdint.h>

#include "base/scope.h"

/* Milliseconds since boot, suspension included. For waits and deadlines. */
int64_t clock_boot_ms(void);

/* Milliseconds since 1970. For what is stored or shown. */
int64_t clock_wall_ms(void);

struct timestamp {
    char text[40];
};

/* RFC 3339 in UTC, such as 2027-01-31T09:30:00.250Z. Clamped to the years 1970 to 9999. */
struct timestamp timestamp_format(int64_t wall_ms);

/* Reads RFC 3339, with any offset. */
must_check int timestamp_parse(const char *text, int64_t *ret_wall_ms);
