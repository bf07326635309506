/* What the CLI itself prints. Text from a server or a sandbox is made safe for a terminal here. */
#pragma once

#include "base/error.h"
#include "base/json.h"

/* Like write_all(), but also waits for a descriptor that another program has made non-blocking. */
must_check int write_patiently(int fd, const void *data, size_t size);

/* "berm: TEXT" on standard error. */
void complain(const char *format, ...) printf_like(1, 2);

/* These write to standard output. */
must_check int print_text(const struct buffer *text, struct error *err);
must_check int print_line(const char *line, struct error *err);
must_check int print_json(const json_t *value, struct error *err);

/* A string as it is, "-" for nothing, and anything else as JSON. */
void append_value(struct buffer *text, const json_t *value);

struct column {
    const char *title;
    const char *member;
    const char *inner; /* shows only this member of that one, unless NULL */
};

enum {
    COLUMNS_MAX = 8
};

/* An array of objects, as JSON or as a table. The columns end at the first without a title. */
must_check int print_listing(const json_t *rows, const struct column columns[COLUMNS_MAX], bool json,
                             struct error *err);

/* Quotes for a POSIX shell. */
void append_shell_word(struct buffer *text, const char *word);
