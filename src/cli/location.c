#include "cli/location.h"

int mount_parse(const char *text, struct mount *ret_mount, struct error *err)
{
    const char *host_end = strchrnul(text, ':');
    const char *guest = host_end + (*host_end == ':');
    const char *mode = strchrnul(guest, ':');
    if (string_equal(mode, ":ro") || string_equal(mode, ":rw"))
        return refuse(err, -ENOTSUP, "this version of berm lacks live mounts (%s); leave that out to copy",
                      mode);
    if (host_end == text || mode == guest || (*mode && !string_equal(mode, ":copy")))
        return refuse(err, -EINVAL, "\"%.200s\" is not HOST:GUEST or HOST:GUEST:copy", text);
    if (host_end - text >= PATH_MAX || mode - guest >= PATH_MAX)
        return refuse(err, -ENAMETOOLONG, "a path is longer than %d bytes", PATH_MAX - 1);

    format_string(ret_mount->host, PATH_MAX, "%.*s", (int)(host_end - text), text);
    format_string(ret_mount->guest, PATH_MAX, "%.*s", (int)(mode - guest), guest);
    return 0;
}

struct location location_parse(const char *text)
{
    struct location location = {.path = text};
    if (strcspn(text, ":") != SANDBOX_ID_LENGTH || !text[SANDBOX_ID_LENGTH])
        return location;
    memcpy(location.sandbox, text, SANDBOX_ID_LENGTH);
    if (!is_sandbox_id(location.sandbox))
        return (struct location){.path = text};
    location.path = text[SANDBOX_ID_SIZE] ? text + SANDBOX_ID_SIZE : ".";
    return location;
}

int name_of_copy(const char *path, char ret_name[NAME_MAX + 1], struct error *err)
{
    size_t end = strlen(path);
    while (end > 0 && path[end - 1] == '/')
        end--;
    size_t start = end;
    while (start > 0 && path[start - 1] != '/')
        start--;
    size_t length = end - start;
    if (length > NAME_MAX)
        return fail(err, -ENAMETOOLONG, "%.200s", path);
    if (length <= 2 && strspn(path + start, ".") == length)
        length = 0;
    format_string(ret_name, NAME_MAX + 1, "%.*s", (int)length, path + start);
    return 0;
}
