/* A policy that the command line names. */
#pragma once

#include "policy/policy.h"

struct policy_file {
    char path[PATH_MAX];
    struct buffer text;
    struct policy policy;
};

void policy_file_free(struct policy_file *file);
#define autofree_policy_file __attribute__((cleanup(policy_file_free)))

bool has_suffix(const char *text, const char *suffix);

/* An operand with a slash, or that ends in .yaml or .yml, is a file. Any other is a policy's name. */
bool operand_is_file(const char *operand);

/* `file` starts zeroed. */
must_check int policy_file_load(const char *operand, struct policy_file *file, struct error *err);
must_check int policy_file_load_named(const char *name, struct policy_file *file, struct error *err);
