/* A function that can fail returns a negative errno, and describes the failure in its `struct error`. */
#pragma once

#include <errno.h>

#include "base/scope.h"

struct error {
    char message[1024];
};

void error_set(struct error *err, const char *format, ...) printf_like(2, 3);
void error_set_cause(struct error *err, int code, const char *format, ...) printf_like(3, 4);
void error_add_context(struct error *err, const char *format, ...) printf_like(2, 3);

static inline int negative_errno(void)
{
    int code = errno;
    return code > 0 ? -code : -EIO;
}

/* Each of these yields the negative code, for use as `return fail(...)`. */

/* The message is the whole story: "policy names no image". */
#define refuse(err, code, ...) (error_set(err, __VA_ARGS__), (code))

/* The message names the operation and its object, and the code's text follows: "open disk: No space left". */
#define fail(err, code, ...)                             \
    ({                                                   \
        int failure_code = (code);                       \
        error_set_cause(err, failure_code, __VA_ARGS__); \
        failure_code;                                    \
    })

#define fail_errno(err, ...) fail(err, negative_errno(), __VA_ARGS__)

/* Puts the caller's context in front of what a callee reported. */
#define fail_within(err, code, ...) (error_add_context(err, __VA_ARGS__), (code))
