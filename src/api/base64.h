#pragma once

#include "base/buffer.h"

void base64_encode(struct buffer *text, const uint8_t *data, size_t size);

/* Takes the standard and the URL alphabet, with or without padding. -EINVAL for anything else. */
must_check int base64_decode(struct buffer *data, const char *text);
