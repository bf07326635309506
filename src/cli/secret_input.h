/* A secret's value, from standard input. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* Drops a UTF-8 byte order mark and one final LF or CRLF, which editors and `echo` add. */
void secret_trim(struct buffer *value);

/* All of the input, trimmed. From a terminal it is one line, which is not echoed. */
must_check int secret_read(const char *name, struct buffer *value, struct error *err);
