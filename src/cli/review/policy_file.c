#include "cli/review/policy_file.h"

#include "policy/files.h"

void policy_file_free(struct policy_file *file)
{
    buffer_free(&file->text);
    policy_free(&file->policy);
}

bool has_suffix(const char *text, const char *suffix)
{
    size_t length = strlen(text), suffix_length = strlen(suffix);
    return length >= suffix_length && string_equal(text + length - suffix_length, suffix);
}

bool operand_is_file(const char *operand)
{
    return strchr(operand, '/') || has_suffix(operand, ".yaml") || has_suffix(operand, ".yml");
}

int policy_file_load_named(const char *name, struct policy_file *file, struct error *err)
{
    int r = policy_path(name, file->path, err);
    return r < 0 ? r : policy_load(file->path, &file->text, &file->policy, err);
}

int policy_file_load(const char *operand, struct policy_file *file, struct error *err)
{
    if (!operand_is_file(operand))
        return policy_file_load_named(operand, file, err);
    if (!copy_string(file->path, sizeof(file->path), operand))
        return fail(err, -ENAMETOOLONG, "read %.200s", operand);
    return policy_load(file->path, &file->text, &file->policy, err);
}
