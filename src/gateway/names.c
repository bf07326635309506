#include "gateway/names.h"

#include <fcntl.h>
#include <search.h>

#include "base/file.h"
#include "base/text.h"
#include "wire/network_layout.h"

static int by_text(const void *a, const void *b)
{
    return strcmp(((const struct name *)a)->text, ((const struct name *)b)->text);
}

size_t names_count(const struct names *names)
{
    return names->in_order.length / sizeof(struct name *);
}

struct name *names_find(const struct names *names, const char *text)
{
    struct name **found = (struct name **)tfind(&(struct name){.text = text}, &names->by_text, by_text);
    return found ? *found : NULL;
}

struct name *names_at_address(const struct names *names, uint32_t address)
{
    uint32_t index = address - FIRST_SYNTHETIC_ADDRESS;
    return index < names_count(names) ? ((struct name **)names->in_order.data)[index] : NULL;
}

static struct name *remember(struct names *names, const char *text)
{
    size_t size = strlen(text) + 1;
    autofree struct name *name = malloc(sizeof(*name) + size);
    if (!name || names_find(names, text) || !buffer_reserve(&names->in_order, sizeof(struct name *)))
        return NULL;
    *name = (struct name){.text = memcpy(name + 1, text, size),
                          .address = FIRST_SYNTHETIC_ADDRESS + (uint32_t)names_count(names)};
    if (!tsearch(name, &names->by_text, by_text))
        return NULL;
    buffer_append(&names->in_order, (const void *)&name, sizeof(struct name *));
    names->file_size += size;
    return move_pointer(name);
}

/* A last line without its end was never answered with, and the next name is written over it. */
int names_load(struct names *names, struct error *err)
{
    autofree_buffer struct buffer text = {0};
    int r = read_file_at(names->directory, names->file_name, (size_t)NAMES_MAX * HOST_SIZE, &text);
    if (r < 0)
        return r == -ENOENT ? 0 : fail(err, r, "read the sandbox's names");
    char *rest = (char *)text.data;
    for (const char *line; (line = strsep(&rest, "\n")) && rest;) {
        struct host host;
        if (host_parse(line, strlen(line), &host) < 0 || !string_equal(host.text, line) ||
            !remember(names, line))
            return refuse(err, -EIO, "the list of the sandbox's names is damaged");
    }
    return 0;
}

void names_free(struct names *names)
{
    tdestroy(move_pointer(names->by_text), free);
    buffer_free(&names->in_order);
}

struct name *names_add(struct names *names, const struct host *host)
{
    if (names_count(names) == NAMES_MAX)
        return NULL;
    char line[HOST_SIZE + 1];
    format_string(line, sizeof(line), "%s\n", host->text);
    off_t end = (off_t)names->file_size;
    autoclose int file = openat(names->directory, names->file_name, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, end) < 0 ||
        pwrite(file, line, strlen(line), end) != (ssize_t)strlen(line))
        return NULL;
    return remember(names, host->text);
}
