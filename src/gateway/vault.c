#include "gateway/vault.h"

#include <dirent.h>
#include <fcntl.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"
#include "http/parser.h"

#define FILE_PREFIX "secret@"
#define ID_PREFIX "sec_"

enum {
    ID_DIGITS = 24
};

struct file_name {
    char text[sizeof(FILE_PREFIX) + NAME_SIZE + NAME_SIZE];
};

static struct file_name file_name_of(const char *owner, const char *name)
{
    struct file_name file;
    format_string(file.text, sizeof(file.text), FILE_PREFIX "%s@%s", owner, name);
    return file;
}

static json_t *record_of(const struct vault *vault, const char *owner, const char *name)
{
    return json_object_get(json_object_get(vault->owners, owner), name);
}

static int remember(struct vault *vault, json_t *record, struct error *err)
{
    const char *owner = json_string_member(record, "owner");
    const char *name = json_string_member(record, "name");
    if (!owner || !name || !json_string_member(record, "value") || !json_string_member(record, "id"))
        return refuse(err, -EBADMSG, "a stored secret lacks a field");
    if ((!json_object_get(vault->owners, owner) &&
         json_object_set_new(vault->owners, owner, json_object()) < 0) ||
        json_object_set(json_object_get(vault->owners, owner), name, record) < 0)
        return fail(err, -ENOMEM, "keep a secret");
    return 0;
}

static int load(struct vault *vault, const char *file_name, struct error *err)
{
    autofree_buffer struct buffer text = {0};
    int r = sealed_read(vault->files, file_name, &text, err);
    if (r < 0)
        return r;
    autojson json_t *record = json_loadb(buffer_string(&text), text.length, 0, NULL);
    return remember(vault, record, err);
}

int vault_open(struct vault *vault, const struct sealed_files *files, struct error *err)
{
    *vault = (struct vault){.files = files, .owners = json_object()};
    struct dirent **entries;
    int count = scandirat(files->directory, ".", &entries, NULL, NULL);
    if (count < 0)
        return fail_errno(err, "list the secrets");
    int r = 0;
    for (int i = 0; i < count; i++) {
        if (r == 0 && after_prefix(entries[i]->d_name, FILE_PREFIX))
            r = load(vault, entries[i]->d_name, err);
        free(entries[i]);
    }
    free((void *)entries);
    return r;
}

void vault_close(struct vault *vault)
{
    json_decref(move_pointer(vault->owners));
}

const char *vault_value(const struct vault *vault, const char *owner, const char *name)
{
    return json_string_member(record_of(vault, owner, name), "value");
}

const char *vault_find(const struct vault *vault, const char *owner, const char *name_or_id)
{
    const char *name;
    json_t *record;
    json_object_foreach (json_object_get(vault->owners, owner), name, record)
        if (string_equal(json_string_member(record, "id"), name_or_id))
            return name;
    return json_string_member(record_of(vault, owner, name_or_id), "name");
}

/* No message here may quote the value. */
static int check_secret(const char *name, const char *value, const json_t *metadata, struct error *err)
{
    size_t length = strlen(value);
    if (!is_valid_name(name))
        return refuse(err, -EINVAL, "a secret's name is " NAME_RULE);
    if (length == 0 || length > SECRET_SIZE_MAX)
        return refuse(err, length ? -E2BIG : -EINVAL, "a secret's value takes 1 to %d bytes",
                      SECRET_SIZE_MAX);
    autojson json_t *text = json_string(value);
    if (!text || !http_is_header_value(value) || value[0] == ' ' || value[length - 1] == ' ')
        return refuse(err, -EINVAL,
                      "a secret goes into an HTTP header, so it must be one line of UTF-8 with no control "
                      "characters, and no space at either end");
    if (metadata &&
        (!json_is_object(metadata) || json_dumpb(metadata, NULL, 0, JSON_COMPACT) > SECRET_METADATA_SIZE_MAX))
        return refuse(err, -EINVAL, "a secret's metadata must be an object of at most %d bytes",
                      SECRET_METADATA_SIZE_MAX);
    return 0;
}

static json_t *first_record(const char *owner, const char *name)
{
    char id[sizeof(ID_PREFIX) + ID_DIGITS] = ID_PREFIX;
    random_string(id + strlen(ID_PREFIX), ID_DIGITS, ID_ALPHABET);
    return json_pack("{ss ss ss s{} sI}", "owner", owner, "name", name, "id", id, "metadata", "created_ms",
                     (json_int_t)clock_wall_ms());
}

int vault_set(struct vault *vault, const char *owner, const char *name, const char *value, json_t *metadata,
              struct error *err)
{
    int r = check_secret(name, value, metadata, err);
    if (r < 0)
        return r;
    json_t *old = record_of(vault, owner, name);
    if (!old && json_object_size(json_object_get(vault->owners, owner)) >= SECRETS_OF_OWNER_MAX)
        return refuse(err, -E2BIG, "there are %d secrets already, which is the limit", SECRETS_OF_OWNER_MAX);

    autojson json_t *record = old ? json_copy(old) : first_record(owner, name);
    json_t *changes = json_pack("{ss sI sI sO*}", "value", value, "version",
                                json_integer_value(json_object_get(old, "version")) + 1, "updated_ms",
                                (json_int_t)clock_wall_ms(), "metadata", metadata);
    if (json_object_update_new(record, changes) < 0)
        return fail(err, -ENOMEM, "store a secret");
    autofree_buffer struct buffer text = {0};
    append_json(&text, record);
    r = sealed_write(vault->files, file_name_of(owner, name).text, &text, err);
    return r < 0 ? r : remember(vault, record, err);
}

int vault_delete(struct vault *vault, const char *owner, const char *name, struct error *err)
{
    if (!record_of(vault, owner, name))
        return refuse(err, -ENOENT, "there is no secret \"%.100s\"", name);
    /* It stops being used even if its file cannot be removed. */
    struct file_name file = file_name_of(owner, name);
    (void)json_object_del(json_object_get(vault->owners, owner), name);
    return sealed_remove(vault->files, file.text, err);
}

const char *vault_name_after(const struct vault *vault, const char *owner, const char *name)
{
    const char *best = NULL;
    const char *candidate;
    json_t *record;
    json_object_foreach (json_object_get(vault->owners, owner), candidate, record)
        if (strcmp(candidate, name) > 0 && (!best || strcmp(candidate, best) < 0))
            best = candidate;
    return best;
}

json_t *vault_describe(const struct vault *vault, const char *owner, const char *name)
{
    static const char *const shown[] = {"id", "name", "version", "metadata", "created_ms", "updated_ms"};
    autojson json_t *description = json_object();
    for (size_t i = 0; i < COUNT_OF(shown); i++)
        if (json_object_set(description, shown[i], json_object_get(record_of(vault, owner, name), shown[i])) <
            0)
            return NULL;
    return move_pointer(description);
}
