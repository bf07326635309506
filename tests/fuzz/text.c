/* The parsers of short text in base, and the agent's of /proc/PID/stat. */
#include <inttypes.h>

#include "base/clock.h"
#include "base/json.h"
#include "guest/process_tree.h"

#include "../unit/base/fixtures.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* Jansson is the second opinion. */
static bool is_utf8(const void *data, size_t size)
{
    autojson json_t *string = json_stringn(data, size);
    return string != NULL;
}

static void check_utf8(const uint8_t *data, size_t size)
{
    autofree_buffer struct buffer out = {0};
    append_utf8(&out, data, size);
    require(is_utf8(buffer_string(&out), out.length) && out.length >= size && out.length <= 3 * size);
    require(is_utf8(data, size) == (out.length == size && memcmp(buffer_string(&out), data, size) == 0));
}

static void check_printable(const char *text)
{
    autofree_buffer struct buffer out = {0}, again = {0};
    append_printable(&out, text);
    require(is_utf8(buffer_string(&out), out.length) && out.length <= 4 * strlen(text));
    for (size_t i = 0; i < out.length; i++)
        require(out.data[i] >= 0x20 && out.data[i] != 0x7f &&
                (out.data[i] != 0xc2 || out.data[i + 1] >= 0xa0));
    append_printable(&again, buffer_string(&out));
    require(string_equal(buffer_string(&again), buffer_string(&out)));
}

static void check_number(const char *text)
{
    uint64_t value, again;
    if (parse_unsigned(text, UINT64_MAX, &value) < 0)
        return;
    autofree_buffer struct buffer written = {0};
    buffer_printf(&written, "%0*" PRIu64, (int)strlen(text), value);
    require(string_equal(buffer_string(&written), text));
    require(value == 0 || parse_unsigned(text, value - 1, &again) == -ERANGE);
}

static void check_timestamp(const char *text)
{
    int64_t ms, again;
    if (timestamp_parse(text, &ms) < 0 || ms < 0 || after_prefix(text, "9999"))
        return;
    struct timestamp written = timestamp_format(ms);
    require(timestamp_parse(written.text, &again) == 0 && again == ms);
    /* In UTC, and but for a leap second, the date and the time come back as they were given. */
    if (strpbrk(text, "Zz") && !strstr(text, ":60"))
        require(strncasecmp(text, written.text, strlen("2027-01-31T09:30:00")) == 0);
}

static void check_process_stat(const char *text)
{
    pid_t parent, group;
    require(!parse_process_stat(text, &parent, &group) || (parent >= 0 && group >= 0));
    autofree_buffer struct buffer line = {0};
    buffer_printf(&line, "9 (%s) S 7 8 8 0", text);
    require(parse_process_stat(buffer_string(&line), &parent, &group) && parent == 7 && group == 8);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = strndup((const char *)data, size);
    check_utf8(data, size);
    check_printable(text);
    check_number(text);
    check_timestamp(text);
    check_process_stat(text);
    if (is_valid_name(text) || is_sandbox_id(text) || is_digest(text))
        require(*text && *text != '.' && *text != '-' && !strchr(text, '/') && strlen(text) <= DIGEST_LENGTH);
    return 0;
}
