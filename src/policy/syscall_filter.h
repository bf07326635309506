/* System call profiles, compiled to classic BPF: each output buffer gets an array of struct sock_filter. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"
#include "policy/policy.h"

/* SYSCALLS_DEFAULT or SYSCALLS_STRICT. */
must_check int syscall_filter_builtin(enum syscall_profile profile, struct buffer *program,
                                      struct error *err);

/* An OCI or Docker seccomp profile, in JSON. `file_name` only labels mistakes. */
must_check int syscall_filter_from_oci(const char *file_name, const void *text, size_t size,
                                       struct buffer *program, struct error *err);
