#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static printf_like(3, 0) void compose(struct error *err, const char *suffix, const char *format,
                                      va_list arguments)
{
    /* The arguments and the suffix may point into `err`. */
    struct error composed;
    (void)vsnprintf(composed.message, sizeof(composed.message), format, arguments);
    size_t length = strlen(composed.message);
    if (suffix)
        (void)snprintf(composed.message + length, sizeof(composed.message) - length, ": %s", suffix);
    *err = composed;
}

void error_set(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(err, NULL, format, arguments);
    va_end(arguments);
}

void error_set_cause(struct error *err, int code, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(err, strerror(-code), format, arguments);
    va_end(arguments);
}

void error_add_context(struct error *err, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    compose(err, err->message, format, arguments);
    va_end(arguments);
}
