/* Reads the configuration folder. All else in this folder works on bytes alone. */
#pragma once

#include "base/buffer.h"
#include "policy/policy.h"
#include "policy/settings.h"

/* Appends the bytes of a file no larger than POLICY_FILE_SIZE_MAX. */
must_check int read_config_file(const char *path, struct buffer *contents, struct error *err);

/* $BERM_CONFIG/policies/NAME.yaml. Refuses an invalid name. */
must_check int policy_path(const char *name, char ret_path[PATH_MAX], struct error *err);

/* Reads and parses a policy file, and appends its bytes to `text`. -ENOENT if it is missing. */
must_check int policy_load(const char *path, struct buffer *text, struct policy *ret_policy,
                           struct error *err);

/* Compiles the profile that the policy at `path` asks for, built-in or from its own file. */
must_check int policy_load_syscall_filter(const char *path, const struct policy *policy,
                                          struct buffer *program, struct error *err);

/* $BERM_CONFIG/berm.yaml, or the defaults if there is no such file. */
must_check int settings_load(struct settings *ret_settings, struct error *err);
