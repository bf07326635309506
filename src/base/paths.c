#include "base/paths.h"

#include <libgen.h>

#include "base/text.h"

static const char *variable_or(const char *name, const char *fallback)
{
    const char *value = getenv(name);
    return value && *value ? value : fallback;
}

const char *config_directory(void)
{
    return variable_or("BERM_CONFIG", DEFAULT_CONFIG_DIRECTORY);
}

const char *state_directory(void)
{
    return variable_or("BERM_STATE", DEFAULT_STATE_DIRECTORY);
}

int sibling_program(const char *name, char ret_path[PATH_MAX], struct error *err)
{
    char own[PATH_MAX];
    ssize_t length = readlink("/proc/self/exe", own, sizeof(own) - 1);
    if (length < 0)
        return fail_errno(err, "find berm's own executable");
    own[length] = 0;
    if (!format_string(ret_path, PATH_MAX, "%s/%s", dirname(own), name))
        return fail(err, -ENAMETOOLONG, "find %s", name);
    return 0;
}
