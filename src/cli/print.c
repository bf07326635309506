#include "cli/print.h"

#include <poll.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/text.h"

int write_patiently(int fd, const void *data, size_t size)
{
    for (size_t written = 0; written < size;) {
        ssize_t count = write(fd, (const char *)data + written, size - written);
        if (count >= 0)
            written += (size_t)count;
        else if (errno == EAGAIN)
            (void)poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            return negative_errno();
    }
    return 0;
}

void complain(const char *format, ...)
{
    char message[4096];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    autofree_buffer struct buffer line = {0};
    buffer_append_string(&line, "berm: ");
    append_printable(&line, message);
    buffer_append_string(&line, "\n");
    if (write_patiently(STDERR_FILENO, line.data, line.length) < 0)
        return;
}

int print_text(const struct buffer *text, struct error *err)
{
    int r = text->failed ? -ENOMEM : write_patiently(STDOUT_FILENO, text->data, text->length);
    return r < 0 ? fail(err, r, "write to standard output") : 0;
}

int print_line(const char *line, struct error *err)
{
    autofree_buffer struct buffer text = {0};
    append_printable(&text, line);
    buffer_append_string(&text, "\n");
    return print_text(&text, err);
}

int print_json(const json_t *value, struct error *err)
{
    /* ASCII only, as some terminals obey the control characters above it. */
    autofree char *json = json_dumps(value, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(15));
    autofree_buffer struct buffer text = {.failed = !json};
    buffer_printf(&text, "%s\n", json ? json : "");
    return print_text(&text, err);
}

void append_value(struct buffer *text, const json_t *value)
{
    if (!value || json_is_null(value)) {
        buffer_append_string(text, "-");
    } else if (json_is_string(value)) {
        append_printable(text, json_string_value(value));
    } else {
        autofree_buffer struct buffer json = {0};
        append_json(&json, value);
        append_printable(text, buffer_string(&json));
    }
}

/* Pads each cell to its column's width, and widens the columns that it finds too narrow. */
static void append_row(struct buffer *text, const json_t *row, const struct column *columns, size_t *widths)
{
    size_t padding = 0;
    for (size_t i = 0; i < COLUMNS_MAX && columns[i].title; i++) {
        buffer_printf(text, "%*s", (int)padding, "");
        size_t start = text->length;
        const json_t *value = json_object_get(row, columns[i].member);
        if (row)
            append_value(text, columns[i].inner ? json_object_get(value, columns[i].inner) : value);
        else
            buffer_append_string(text, columns[i].title);
        size_t width = text->length - start;
        if (width > widths[i])
            widths[i] = width;
        padding = widths[i] - width + 2;
    }
    buffer_append_string(text, "\n");
}

int print_listing(const json_t *rows, const struct column columns[COLUMNS_MAX], bool json, struct error *err)
{
    if (json)
        return print_json(rows, err);

    size_t widths[COLUMNS_MAX] = {0};
    autofree_buffer struct buffer text = {0};
    /* The first pass only finds the widths. */
    for (int pass = 0; pass < 2; pass++) {
        buffer_truncate(&text, 0);
        append_row(&text, NULL, columns, widths);
        for (size_t i = 0; i < json_array_size(rows); i++)
            append_row(&text, json_array_get(rows, i), columns, widths);
    }
    return print_text(&text, err);
}

void append_shell_word(struct buffer *text, const char *word)
{
    buffer_append_string(text, "'");
    for (; *word; word++) {
        if (*word == '\'')
            buffer_append_string(text, "'\\''");
        else
            buffer_append(text, word, 1);
    }
    buffer_append_string(text, "'");
}
