/* System call numbers on this machine's own ABI. */
#pragma once

#include <stdbool.h>

/* The number; -ENOSYS for a call that only other architectures have; -ENOENT for an unknown name. */
int syscall_number(const char *name);

/* Whether the call existed when the built-in profiles were written, however new libseccomp is. */
bool syscall_is_known(int number);
