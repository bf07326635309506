#pragma once

#include "base/scope.h"

/* Names the process in every later line. */
void log_set_program(const char *name);

/* Writes one line to standard error. Control characters are escaped, as the text may come from a sandbox. */
void log_line(const char *format, ...) printf_like(1, 2);
