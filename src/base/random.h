/* The kernel's random bytes. These abort if it has none to give: nothing that calls them may carry on. */
#pragma once

#include <stddef.h>

void random_bytes(void *data, size_t size);

/* Writes `length` characters drawn evenly from `alphabet`, and a NUL. */
void random_string(char *text, size_t length, const char *alphabet);

#define HEX_ALPHABET "0123456789abcdef"
#define ID_ALPHABET "abcdefghijklmnopqrstuvwxyz0123456789"
