#include "policy/files.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/paths.h"
#include "policy/mistake.h"
#include "policy/syscall_filter.h"

int read_config_file(const char *path, struct buffer *contents, struct error *err)
{
    int r = read_file_at(AT_FDCWD, path, POLICY_FILE_SIZE_MAX, contents);
    if (r == -EFBIG)
        return refuse(err, r, "%s: larger than %d KiB; shorten it", path, POLICY_FILE_SIZE_MAX / 1024);
    return r < 0 ? fail(err, r, "read %s", path) : 0;
}

int policy_path(const char *name, char ret_path[PATH_MAX], struct error *err)
{
    if (!is_valid_name(name))
        return refuse(err, -EINVAL, "%s is not a policy name; use " NAME_RULE, excerpt_of(name).text);
    if (!format_string(ret_path, PATH_MAX, "%s/policies/%s.yaml", config_directory(), name))
        return fail(err, -ENAMETOOLONG, "find policy %s", name);
    return 0;
}

int policy_load(const char *path, struct buffer *text, struct policy *ret_policy, struct error *err)
{
    autofree_buffer struct buffer contents = {0};
    int r = read_config_file(path, &contents, err);
    if (r < 0)
        return r;
    autofree_policy struct policy policy = {0};
    r = policy_parse(path, contents.data, contents.length, &policy, err);
    if (r < 0)
        return r;

    buffer_append(text, contents.data, contents.length);
    if (text->failed)
        return fail(err, -ENOMEM, "read %s", path);
    *ret_policy = policy;
    policy.egress = (struct egress){0};
    return 0;
}

int policy_load_syscall_filter(const char *path, const struct policy *policy, struct buffer *program,
                               struct error *err)
{
    if (policy->syscalls != SYSCALLS_CUSTOM)
        return syscall_filter_builtin(policy->syscalls, program, err);

    const char *slash = strrchr(path, '/');
    int folder_length = slash && policy->syscalls_path[0] != '/' ? (int)(slash + 1 - path) : 0;
    char profile_path[PATH_MAX];
    if (!format_string(profile_path, sizeof(profile_path), "%.*s%s", folder_length, path,
                       policy->syscalls_path))
        return fail(err, -ENAMETOOLONG, "%s: syscalls", path);

    autofree_buffer struct buffer contents = {0};
    int r = read_config_file(profile_path, &contents, err);
    if (r < 0)
        return fail_within(err, r, "%s: syscalls", path);
    return syscall_filter_from_oci(profile_path, contents.data, contents.length, program, err);
}

int settings_load(struct settings *ret_settings, struct error *err)
{
    char path[PATH_MAX];
    if (!format_string(path, sizeof(path), "%s/berm.yaml", config_directory()))
        return fail(err, -ENAMETOOLONG, "find berm.yaml");

    autofree_buffer struct buffer contents = {0};
    int r = read_config_file(path, &contents, err);
    if (r == -ENOENT) {
        *ret_settings = settings_default();
        return 0;
    }
    return r < 0 ? r : settings_parse(path, contents.data, contents.length, ret_settings, err);
}
