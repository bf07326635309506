#include "base/clock.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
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

/* Moves past one character if it is among `choices`. */
static bool take_one_of(const char **text, const char *choices)
{
    if (!**text || !strchr(choices, **text))
        return false;
    (*text)++;
    return true;
}

static bool take_number(const char **text, int digits, int max, int *ret_number)
{
    int number = 0;
    for (; digits > 0 && isdigit((unsigned char)**text); digits--, (*text)++)
        number = number * 10 + (**text - '0');
    *ret_number = number;
    return digits == 0 && number <= max;
}

static bool take_date(const char **text, int64_t *ret_seconds)
{
    int year, month, day;
    if (!take_number(text, 4, 9999, &year) || !take_one_of(text, "-") || !take_number(text, 2, 12, &month) ||
        !take_one_of(text, "-") || !take_number(text, 2, 31, &day))
        return false;
    /* timegm() carries a day that the month lacks into another month. */
    struct tm parts = {.tm_year = year - 1900, .tm_mon = month - 1, .tm_mday = day};
    *ret_seconds = timegm(&parts);
    return parts.tm_mon == month - 1;
}

static bool take_hours_and_minutes(const char **text, int64_t *ret_seconds)
{
    int hours, minutes;
    if (!take_number(text, 2, 23, &hours) || !take_one_of(text, ":") || !take_number(text, 2, 59, &minutes))
        return false;
    *ret_seconds = ((int64_t)hours * 60 + minutes) * 60;
    return true;
}

int timestamp_parse(const char *text, int64_t *ret_wall_ms)
{
    int64_t date, time_of_day, offset = 0;
    int seconds, milliseconds = 0;
    if (!take_date(&text, &date) || !take_one_of(&text, "Tt") ||
        !take_hours_and_minutes(&text, &time_of_day) || !take_one_of(&text, ":") ||
        !take_number(&text, 2, 60, &seconds))
        return -EINVAL;

    if (text[0] == '.' && isdigit((unsigned char)text[1]))
        for (int weight = 100; isdigit((unsigned char)*++text); weight /= 10)
            milliseconds += (*text - '0') * weight;

    bool west = *text == '-';
    bool has_zone =
        take_one_of(&text, "Zz") || (take_one_of(&text, "+-") && take_hours_and_minutes(&text, &offset));
    if (!has_zone || *text)
        return -EINVAL;

    *ret_wall_ms = (date + time_of_day + seconds + (west ? offset : -offset)) * 1000 + milliseconds;
    return 0;
}
