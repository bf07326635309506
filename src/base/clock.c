#include "base/clock.h"

#include <ctype.h>
#include <stdio.h>
#include <time.h>

static const int64_t LAST_MS_OF_YEAR_9999 = 253402300799999;

static int64_t read_clock_ms(clockid_t clock)
{
    struct timespec now;
    if (clock_gettime(clock, &now) < 0)
        abort();
    return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

int64_t clock_boot_ms(void)
{
    return read_clock_ms(CLOCK_BOOTTIME);
}

int64_t clock_wall_ms(void)
{
    return read_clock_ms(CLOCK_REALTIME);
}

struct timestamp timestamp_format(int64_t wall_ms)
{
    if (wall_ms < 0)
        wall_ms = 0;
    if (wall_ms > LAST_MS_OF_YEAR_9999)
        wall_ms = LAST_MS_OF_YEAR_9999;

    time_t seconds = wall_ms / 1000;
    struct tm parts;
    struct timestamp result = {""};
    if (!gmtime_r(&seconds, &parts))
        return result;
    size_t length = strftime(result.text, sizeof(result.text), "%Y-%m-%dT%H:%M:%S", &parts);
    (void)snprintf(result.text + length, sizeof(result.text) - length, ".%03dZ", (int)(wall_ms % 1000));
    return result;
}

int timestamp_parse(const char *text, int64_t *ret_wall_ms)
{
    struct tm parts = {0};
    const char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &parts);
    if (!rest)
        return -EINVAL;

    int milliseconds = 0;
    if (*rest == '.') {
        int weight = 100;
        for (rest++; isdigit((unsigned char)*rest); rest++, weight /= 10)
            milliseconds += (*rest - '0') * weight;
    }

    struct tm zone = {0};
    rest = strptime(rest, "%z", &zone);
    if (!rest || *rest)
        return -EINVAL;

    *ret_wall_ms = ((int64_t)timegm(&parts) - zone.tm_gmtoff) * 1000 + milliseconds;
    return 0;
}
