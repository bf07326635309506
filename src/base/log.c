#include "base/log.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/text.h"

static const char *program = "berm";

void log_set_program(const char *name)
{
    program = name;
}

void log_line(const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);

    autofree_buffer struct buffer line = {0};
    buffer_printf(&line, "%s %s: ", timestamp_format(clock_wall_ms()).text, program);
    append_printable(&line, message);
    buffer_append_string(&line, "\n");
    if (!line.failed && write_all(STDERR_FILENO, line.data, line.length) < 0)
        return; /* there is nowhere left to report that */
}
