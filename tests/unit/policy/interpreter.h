/* Runs a compiled filter without loading it. Aborts on a program that the kernel would refuse. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <string.h>

#include "base/buffer.h"

static inline uint32_t run_filter(const struct buffer *program, const struct seccomp_data *call)
{
    size_t length = program->length / sizeof(struct sock_filter);
    if (length > BPF_MAXINSNS)
        abort();

    uint32_t accumulator = 0;
    for (size_t index = 0; index < length; index++) {
        struct sock_filter at;
        memcpy(&at, program->data + index * sizeof(at), sizeof(at));
        switch (at.code) {
        case BPF_LD | BPF_W | BPF_ABS:
            if (at.k % 4 != 0 || at.k >= sizeof(*call))
                abort();
            memcpy(&accumulator, (const char *)call + at.k, sizeof(accumulator));
            break;
        case BPF_ALU | BPF_AND | BPF_K:
            accumulator &= at.k;
            break;
        case BPF_JMP | BPF_JA:
            index += at.k;
            break;
        case BPF_JMP | BPF_JEQ | BPF_K:
            index += accumulator == at.k ? at.jt : at.jf;
            break;
        case BPF_JMP | BPF_JGE | BPF_K:
            index += accumulator >= at.k ? at.jt : at.jf;
            break;
        case BPF_JMP | BPF_JGT | BPF_K:
            index += accumulator > at.k ? at.jt : at.jf;
            break;
        case BPF_RET | BPF_K:
            return at.k;
        default:
            abort();
        }
    }
    abort();
}

/* The action for a call through the native ABI. */
static inline uint32_t run_native(const struct buffer *program, int number, uint64_t first, uint64_t second,
                                  uint64_t third)
{
    struct seccomp_data call = {.nr = number, .arch = seccomp_arch_native(), .args = {first, second, third}};
    return run_filter(program, &call);
}
