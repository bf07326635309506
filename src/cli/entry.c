#include "cli/entry.h"

#include <sys/stat.h>

#include "base/json.h"
#include "base/text.h"
#include "http/url.h"

enum {
    LINE_SIZE_MAX = 8 * PATH_MAX
};

static bool decode_member(const json_t *object, const char *name, char path[PATH_MAX])
{
    const char *encoded = json_string_member(object, name);
    autofree_buffer struct buffer decoded = {0};
    return encoded && url_decode(encoded, strlen(encoded), false, &decoded) >= 0 &&
           copy_string(path, PATH_MAX, buffer_string(&decoded));
}

static bool stays_beneath(const char *path)
{
    for (const char *name = path;; name++) {
        size_t length = strcspn(name, "/");
        if (length <= 2 && strspn(name, ".") == length)
            return !*path;
        name += length;
        if (!*name)
            return true;
    }
}

static bool read_object(const json_t *object, struct entry *entry)
{
    const char *type = json_string_member(object, "type");
    const json_t *mode = json_object_get(object, "mode"), *mtime = json_object_get(object, "mtime");
    if (!type || !json_is_integer(mode) || !json_is_integer(mtime) ||
        !decode_member(object, "path", entry->path))
        return false;
    entry->type = string_equal(type, "file")        ? ENTRY_FILE
                  : string_equal(type, "directory") ? ENTRY_DIRECTORY
                  : string_equal(type, "symlink")   ? ENTRY_SYMLINK
                                                    : ENTRY_OTHER;
    entry->mode = (mode_t)json_integer_value(mode) & ACCESSPERMS;
    entry->mtime = (time_t)json_integer_value(mtime);
    entry->target[0] = 0;
    return entry->type != ENTRY_SYMLINK || decode_member(object, "target", entry->target);
}

int entry_next(struct buffer *listing, struct entry *entry, struct error *err)
{
    if (listing->length == 0)
        return 0;
    const uint8_t *end = memchr(listing->data, '\n', listing->length);
    size_t size = end ? (size_t)(end - listing->data) + 1 : listing->length;
    autojson json_t *object =
        size <= LINE_SIZE_MAX ? json_loadb(buffer_string(listing), size, 0, NULL) : NULL;
    buffer_consume(listing, size);
    if (!read_object(object, entry))
        return refuse(err, -EBADMSG, "the sandbox's listing has a malformed or overlong entry");
    if (!stays_beneath(entry->path))
        return refuse(err, -EBADMSG, "the sandbox's listing has the unsafe path \"%.200s\"", entry->path);
    return 1;
}
