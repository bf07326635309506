#include "http/multipart.h"

#include <strings.h>

#include "base/text.h"

enum {
    BOUNDARY_MAX = 70,
    PART_HEAD_MAX = 16 * 1024,
};

enum {
    AT_START,
    IN_PREAMBLE,
    AFTER_DELIMITER,
    IN_DATA,
    AT_END,
};

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

/* Browsers and Node write a backslash as it is, while others double it, so it escapes only itself and '"'. */
static int read_value(const char **cursor, struct buffer *value)
{
    const char *next = *cursor;
    if (*next != '"') {
        size_t size = strcspn(next, "; \t");
        buffer_append(value, next, size);
        *cursor = next + size;
        return 0;
    }
    for (next++; *next != '"'; next++) {
        if (!*next)
            return -EINVAL;
        if (next[0] == '\\' && (next[1] == '\\' || next[1] == '"'))
            next++;
        buffer_append(value, next, 1);
    }
    *cursor = next + 1;
    return 0;
}

/* Copies the parameter `wanted` of `KIND; name=value; ...`, or "" if there is none. */
static int read_parameter(const char *header, const char *kind, const char *wanted, char *target, size_t size)
{
    header = skip_blanks(header);
    if (strncasecmp(header, kind, strlen(kind)) != 0)
        return -EINVAL;

    bool found = false;
    target[0] = 0;
    for (const char *next = skip_blanks(header + strlen(kind)); *next; next = skip_blanks(next)) {
        if (*next != ';')
            return -EINVAL;
        const char *name = skip_blanks(next + 1);
        if (!*name)
            break;
        size_t name_size = strcspn(name, "=; \t");
        next = skip_blanks(name + name_size);
        if (*next != '=')
            return -EINVAL;
        next = skip_blanks(next + 1);

        autofree_buffer struct buffer value = {0};
        if (read_value(&next, &value) < 0)
            return -EINVAL;
        if (name_size != strlen(wanted) || strncasecmp(name, wanted, name_size) != 0)
            continue;
        if (found || value.failed)
            return found ? -EINVAL : -ENOMEM;
        if (!copy_string(target, size, buffer_string(&value)))
            return -ENAMETOOLONG;
        found = true;
    }
    return 0;
}

/* Undoes the three escapes that HTML's form encoding applies to names. */
static void unescape_name(char *name)
{
    char *written = name;
    for (const char *next = name; *next;) {
        const char *escaped = after_prefix(next, "%22")   ? "\""
                              : after_prefix(next, "%0D") ? "\r"
                              : after_prefix(next, "%0A") ? "\n"
                                                          : NULL;
        *written++ = *(escaped ? escaped : next);
        next += escaped ? 3 : 1;
    }
    *written = 0;
}

int multipart_init(struct multipart *reader, const char *content_type, struct error *err)
{
    char boundary[BOUNDARY_MAX + 1];
    if (!content_type ||
        read_parameter(content_type, "multipart/form-data", "boundary", boundary, sizeof(boundary)) < 0 ||
        !boundary[0] || strpbrk(boundary, "\r\n"))
        return refuse(err, -EINVAL,
                      "Content-Type must be multipart/form-data with a boundary of 1 to %d characters",
                      BOUNDARY_MAX);

    *reader = (struct multipart){.state = AT_START};
    format_string(reader->delimiter, sizeof(reader->delimiter), "\r\n--%s", boundary);
    reader->delimiter_size = strlen(reader->delimiter);
    return 0;
}

static int read_disposition(struct multipart *reader, const char *value, struct error *err)
{
    int r = read_parameter(value, "form-data", "name", reader->field_name, sizeof(reader->field_name));
    if (r >= 0)
        r = read_parameter(value, "form-data", "filename", reader->file_name, sizeof(reader->file_name));
    if (r == -ENAMETOOLONG)
        return refuse(err, r, "a part's name is longer than %zu bytes, or its filename than %zu",
                      sizeof(reader->field_name) - 1, sizeof(reader->file_name) - 1);
    if (r < 0)
        return refuse(err, r, "a part's Content-Disposition is malformed");
    unescape_name(reader->field_name);
    unescape_name(reader->file_name);
    return 0;
}

/* `head` runs from the end of a delimiter to the end of the last header line. */
static int read_part_head(struct multipart *reader, const uint8_t *head, size_t size, struct error *err)
{
    if (memchr(head, 0, size))
        return refuse(err, -EINVAL, "a part's headers contain a NUL");
    autofree char *lines = strndup((const char *)head, size);
    if (!lines)
        return fail(err, -ENOMEM, "read a part's headers");
    if (!after_prefix(skip_blanks(lines), "\r\n"))
        return refuse(err, -EINVAL, "text follows a multipart boundary on its line");

    static const char wanted[] = "Content-Disposition:";
    const char *disposition = NULL;
    for (char *line = lines, *end; (end = strstr(line, "\r\n")); line = end + 2) {
        *end = 0;
        if (strncasecmp(line, wanted, strlen(wanted)) != 0)
            continue;
        if (disposition)
            return refuse(err, -EINVAL, "a part has two Content-Disposition headers");
        disposition = line + strlen(wanted);
    }
    if (!disposition)
        return refuse(err, -EINVAL, "a part has no Content-Disposition header");
    return read_disposition(reader, disposition, err);
}

/* How many bytes come before the delimiter, or before what could be its start. */
static size_t bytes_before_delimiter(const struct multipart *reader, const uint8_t *data, size_t size)
{
    const uint8_t *whole = memmem(data, size, reader->delimiter, reader->delimiter_size);
    if (whole)
        return (size_t)(whole - data);
    size_t start = size < reader->delimiter_size ? 0 : size - reader->delimiter_size + 1;
    while (start < size && memcmp(data + start, reader->delimiter, size - start) != 0)
        start++;
    return start;
}

/* Returns how many bytes lie before the first part's head, or as many of them as have come. */
static size_t skip_preamble(struct multipart *reader, const uint8_t *data, size_t size)
{
    /* At the very start, the delimiter needs no line break before it. */
    size_t bare_size = reader->delimiter_size - 2;
    if (reader->state == AT_START &&
        memcmp(data, reader->delimiter + 2, size < bare_size ? size : bare_size) == 0) {
        if (size < bare_size)
            return 0;
        reader->state = AFTER_DELIMITER;
        return bare_size;
    }
    size_t skipped = bytes_before_delimiter(reader, data, size);
    bool found = size - skipped >= reader->delimiter_size;
    reader->state = found ? AFTER_DELIMITER : IN_PREAMBLE;
    return found ? skipped + reader->delimiter_size : skipped;
}

static int next_after_delimiter(struct multipart *reader, const uint8_t *data, size_t size, size_t *consumed,
                                struct error *err)
{
    if (size >= 2 && memcmp(data, "--", 2) == 0) {
        reader->state = AT_END;
        *consumed += size;
        return MULTIPART_END;
    }
    const uint8_t *end = memmem(data, size < PART_HEAD_MAX ? size : PART_HEAD_MAX, "\r\n\r\n", 4);
    if (!end && size >= PART_HEAD_MAX)
        return refuse(err, -E2BIG, "a part's headers are longer than %d bytes", PART_HEAD_MAX);
    if (!end)
        return MULTIPART_NEED_MORE;

    int r = read_part_head(reader, data, (size_t)(end - data) + 2, err);
    if (r < 0)
        return r;
    reader->state = IN_DATA;
    *consumed += (size_t)(end - data) + 4;
    return MULTIPART_PART_BEGIN;
}

static int next_in_data(struct multipart *reader, const uint8_t *data, size_t size, size_t *consumed)
{
    *consumed = bytes_before_delimiter(reader, data, size);
    if (*consumed > 0)
        return MULTIPART_PART_DATA;
    if (size < reader->delimiter_size)
        return MULTIPART_NEED_MORE;
    reader->state = AFTER_DELIMITER;
    *consumed = reader->delimiter_size;
    return MULTIPART_PART_END;
}

int multipart_next(struct multipart *reader, const uint8_t *data, size_t size, size_t *ret_consumed,
                   struct error *err)
{
    if (reader->state == AT_END || size == 0) {
        *ret_consumed = size;
        return reader->state == AT_END ? MULTIPART_END : MULTIPART_NEED_MORE;
    }

    size_t consumed = 0;
    int event = MULTIPART_NEED_MORE;
    if (reader->state == AT_START || reader->state == IN_PREAMBLE)
        consumed = skip_preamble(reader, data, size);
    if (reader->state == AFTER_DELIMITER)
        event = next_after_delimiter(reader, data + consumed, size - consumed, &consumed, err);
    else if (reader->state == IN_DATA)
        event = next_in_data(reader, data, size, &consumed);
    if (event >= 0)
        *ret_consumed = consumed;
    return event;
}
