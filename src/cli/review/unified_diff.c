#include "cli/review/unified_diff.h"

#include <sys/param.h>

#include "base/text.h"

enum {
    CONTEXT_LINES = 3
};

struct row {
    char sign;
    const char *line;
};

/* With its line break, if it has one. */
static size_t line_length(const char *line)
{
    size_t length = strcspn(line, "\n");
    return length + (line[length] != 0);
}

static bool same_line(const char *a, const char *b)
{
    return line_length(a) == line_length(b) && memcmp(a, b, line_length(a)) == 0;
}

static bool has_line(const char *text, const char *line)
{
    for (; *text; text += line_length(text))
        if (same_line(text, line))
            return true;
    return false;
}

static void align(struct buffer *rows, const char *old, const char *new)
{
    while (*old || *new) {
        struct row row = {'+', new};
        if (*old && same_line(old, new))
            row.sign = ' ';
        else if (*old && !has_line(new, old))
            row = (struct row){'-', old};
        buffer_append(rows, &row, sizeof(row));
        old += row.sign == '+' ? 0 : line_length(old);
        new += row.sign == '-' ? 0 : line_length(new);
    }
}

void append_unified_diff(struct buffer *diff, const char *name, const char *old, const char *new)
{
    autofree_buffer struct buffer aligned = {0}, hunk = {0};
    align(&aligned, old, new);
    const struct row *rows = (const struct row *)aligned.data;
    size_t count = aligned.length / sizeof(*rows), first = 0, end = count;
    while (first < end && rows[first].sign == ' ')
        first++;
    while (end > first && rows[end - 1].sign == ' ')
        end--;
    first -= MIN(first, CONTEXT_LINES);
    end = MIN(count, end + CONTEXT_LINES);

    size_t old_count = 0, new_count = 0;
    for (size_t i = first; i < end; i++) {
        size_t length = line_length(rows[i].line);
        buffer_printf(&hunk, "%c%.*s%s", rows[i].sign, (int)length, rows[i].line,
                      rows[i].line[length - 1] == '\n' ? "" : "\n\\ No newline at end of file\n");
        old_count += rows[i].sign != '+';
        new_count += rows[i].sign != '-';
    }
    /* These lines end in LF whatever the file's do: after a CRLF here, `patch` would drop every CR. */
    buffer_printf(diff, "--- %s\n+++ %s\n@@ -%zu,%zu +%zu,%zu @@\n%s", name, name, first + 1, old_count,
                  first + 1, new_count, buffer_string(&hunk));
    diff->failed |= aligned.failed || hunk.failed;
}
