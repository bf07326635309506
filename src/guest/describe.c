#include "guest/describe.h"

#include <sys/param.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "wire/agent_protocol.h"
#include "wire/entry.h"

static void read_metadata(const char *path, struct buffer *list)
{
    char names[2 * FILE_METADATA_SIZE_MAX] = "";
    ssize_t size = listxattr(path, names, sizeof(names) - 1);
    for (const char *name = names; name - names < size; name += strlen(name) + 1) {
        const char *key = after_prefix(name, METADATA_PREFIX);
        char value[FILE_METADATA_SIZE_MAX + 1];
        ssize_t length = key ? getxattr(path, name, value, sizeof(value) - 1) : -1;
        if (length < 0 || list->length > sizeof(names))
            continue;
        value[length] = 0;
        put_string(list, key);
        put_string(list, value);
    }
}

int describe_file(const char *path, struct owner_names *names, struct buffer *message, struct error *err)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return errno == ENOENT || errno == ENOTDIR ? refuse(err, -ENOENT, "path '%s' does not exist", path)
                                                   : fail_errno(err, "examine '%s'", path);

    struct owner_names fresh_names = {0};
    names = names ? names : &fresh_names;
    owner_names_find(names, status.st_uid, status.st_gid);
    autofree_buffer struct buffer metadata = {0};
    read_metadata(path, &metadata);
    if (metadata.failed)
        return fail(err, -ENOMEM, "examine '%s'", path);

    int64_t seconds = MAX(MIN(status.st_mtim.tv_sec, INT64_MAX / 2000), INT64_MIN / 2000);
    struct entry entry = {
        .path = path,
        .mode = status.st_mode,
        .followed_mode = status.st_mode,
        .size = (uint64_t)status.st_size,
        .modified_ms = seconds * 1000 + status.st_mtim.tv_nsec / 1000000,
        .owner = names->user,
        .group = names->group,
        .link_text = "",
        .link_resolved = "",
        .metadata = {.data = metadata.data, .size = metadata.length},
    };

    char text[PATH_MAX];
    char resolved[PATH_MAX];
    if (S_ISLNK(status.st_mode)) {
        ssize_t length = readlink(path, text, sizeof(text) - 1);
        text[MAX(length, 0)] = 0;
        entry.link_text = text;
        entry.link_resolved = realpath(path, resolved) ? resolved : text;
        entry.followed_mode = stat(path, &status) == 0 ? status.st_mode : 0;
    }
    put_entry(message, &entry);
    return 0;
}
