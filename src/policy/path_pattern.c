#include "policy/path_pattern.h"

#include <ctype.h>

#include "base/text.h"
#include "policy/mistake.h"

int path_pattern_check(const char *pattern, struct error *err)
{
    struct excerpt shown = excerpt_of(pattern);
    if (pattern[0] != '/')
        return refuse(err, -EINVAL, "%s does not start with /; write only the path, such as /v1/*",
                      shown.text);
    if (strlen(pattern) > PATH_PATTERN_LENGTH_MAX)
        return refuse(err, -EINVAL, "%s is longer than %d bytes; shorten it with *", shown.text,
                      PATH_PATTERN_LENGTH_MAX);
    if (strpbrk(pattern, "?#"))
        return refuse(err, -EINVAL, "%s has a query or a fragment, which rules do not see; remove it",
                      shown.text);
    for (const uint8_t *byte = (const uint8_t *)pattern; *byte; byte++)
        if (*byte <= ' ' || *byte > '~')
            return refuse(
                err, -EINVAL,
                "%s has a character that clients escape; write it as %%%02X, and separate paths with commas",
                shown.text, *byte);
    if (path_has_dot_segment(pattern, strlen(pattern)))
        return refuse(err, -EINVAL,
                      "%s has a . or .. segment, which never matches; write the path without it", shown.text);
    return 0;
}

/* Each piece between two stars takes its leftmost place, which leaves the most room for the rest. */
bool path_pattern_matches(const char *pattern, const char *path, size_t length)
{
    const char *end = path + length;
    size_t piece = strcspn(pattern, "*");
    if (piece > length || memcmp(path, pattern, piece) != 0)
        return false;
    if (!pattern[piece])
        return piece == length;

    for (;;) {
        path += piece;
        pattern += piece + 1;
        piece = strcspn(pattern, "*");
        size_t left = (size_t)(end - path);
        if (!pattern[piece])
            return piece <= left && memcmp(end - piece, pattern, piece) == 0;
        path = memmem(path, left, pattern, piece);
        if (!path)
            return false;
    }
}

static unsigned hex_value(uint8_t digit)
{
    return (unsigned)(isdigit(digit) ? digit - '0' : tolower(digit) - 'a' + 10);
}

/* Undoes an escape that ends the text: %2e, %u002e, or the overlong UTF-8 C0 AE. Returns the new length. */
static size_t unescape_end(uint8_t *text, size_t length)
{
    const uint8_t *end = text + length;
    if (length >= 2 && (end[-2] & 0xfe) == 0xc0 && (end[-1] & 0xc0) == 0x80) {
        text[length - 2] = (uint8_t)((end[-2] & 1) << 6 | (end[-1] & 0x3f));
        return length - 1;
    }
    if (length < 3 || !isxdigit(end[-2]) || !isxdigit(end[-1]))
        return length;
    bool wide = length >= 6 && strncasecmp((const char *)end - 6, "%u00", 4) == 0;
    if (!wide && end[-3] != '%')
        return length;
    length -= wide ? 5 : 2;
    text[length - 1] = (uint8_t)(hex_value(end[-2]) << 4 | hex_value(end[-1]));
    return length;
}

/* Some servers drop blanks, and some end a segment's name at a parameter, a query or a NUL. */
static bool is_dot_segment(const uint8_t *segment, size_t length)
{
    size_t dots = 0;
    for (size_t i = 0; i < length && segment[i] && !strchr(";?#", segment[i]); i++) {
        if (segment[i] != '.' && segment[i] > ' ')
            return false;
        dots += segment[i] == '.';
    }
    return dots == 1 || dots == 2;
}

bool path_has_dot_segment(const char *path, size_t length)
{
    autofree uint8_t *segment = calloc(length + 1, 1);
    if (!segment)
        return true;
    size_t used = 0;
    for (size_t i = 0; i < length; i++) {
        segment[used++] = (uint8_t)path[i];
        /* What an escape yields may complete another, to any depth. */
        for (size_t before = 0; used != before;) {
            before = used;
            used = unescape_end(segment, used);
        }
        if (segment[used - 1] != '/' && segment[used - 1] != '\\')
            continue;
        if (is_dot_segment(segment, used - 1))
            return true;
        used = 0;
    }
    return is_dot_segment(segment, used);
}
