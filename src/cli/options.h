/* The command line. An option means the same for every verb that takes it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum {
    OPTION_ALL = 1 << 8,
    OPTION_ENV = 1 << 9,
    OPTION_FOLLOW = 1 << 10,
    OPTION_HELP = 1 << 11,
    OPTION_IMAGE = 1 << 12,
    OPTION_JSON = 1 << 13,
    OPTION_KEY = 1 << 14,
    OPTION_LISTEN = 1 << 15,
    OPTION_MOUNT = 1 << 16,
    OPTION_OFFSET = 1 << 17,
    OPTION_POLICY = 1 << 18,
    OPTION_ROLE = 1 << 19,
    OPTION_TERMINAL = 1 << 20,
    OPTION_TIER = 1 << 21,
    OPTION_TIMEOUT = 1 << 22,
    OPTION_URL = 1 << 23,
    OPTION_USER = 1 << 24,
    OPTION_WORKDIR = 1 << 25,
    OPTION_REGISTRIES = 1 << 26,

    SANDBOX_OPTIONS =
        OPTION_POLICY | OPTION_IMAGE | OPTION_TIER | OPTION_WORKDIR | OPTION_TIMEOUT | OPTION_MOUNT,
};

struct words {
    const char **items;
    size_t count;
};

struct options {
    int given; /* of OPTION_* */
    const char *image, *key, *listen, *policy, *role, *tier, *url, *user, *workdir;
    uint64_t timeout_ms;
    uint64_t offset;
    struct words variables; /* NAME=VALUE */
    struct words mounts;
    struct words operands;
    struct words command;
};

struct syntax {
    int options;
    size_t operands_min, operands_max;
    const char *operands;                                       /* what a message calls them */
    int (*check_first)(const char *operand, struct error *err); /* may be NULL */
    bool command; /* the first word after the operands starts a command, with or without "--" */
};

/* argv[0] is the verb. Even on failure, `options` says whether --json or --help was given, and must be freed.
 */
must_check int options_parse(const struct syntax *syntax, int argc, char **argv, struct options *options,
                             struct error *err);
void options_free(struct options *options);

static inline bool option_given(const struct options *options, int option)
{
    return (options->given & option) != 0;
}

must_check int check_sandbox_id(const char *id, struct error *err);
must_check int check_name(const char *name, struct error *err);

#define SANDBOX_OPERAND .operands_min = 1, .operands = "a sandbox's id", .check_first = check_sandbox_id
