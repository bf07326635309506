/* The names that one sandbox has looked up, and the synthetic address that stands for each.
 *
 * Its file has one name on each line, in the order of their addresses. A line is written before its address
 * is given out, so an address keeps its meaning across restarts, and in a copy of the file. */
#pragma once

#include "base/buffer.h"
#include "policy/host.h"

enum {
    NAMES_MAX = 16384,
    /* Once there are this many, only names that a rule lists are added. */
    UNLISTED_NAMES_MAX = 2048,
};

struct name {
    const char *text;
    uint32_t address;  /* in host byte order */
    unsigned reported; /* the caller's */
};

/* Set the first two, and leave the rest zeroed. */
struct names {
    int directory;
    const char *file_name;

    /* Private. */
    void *by_text;
    struct buffer in_order; /* of struct name * */
    size_t file_size;
};

must_check int names_load(struct names *names, struct error *err);
void names_free(struct names *names);

size_t names_count(const struct names *names);
struct name *names_find(const struct names *names, const char *text);
struct name *names_at_address(const struct names *names, uint32_t address);

/* For a name that is not there yet. NULL if it cannot be stored, or there are NAMES_MAX. */
struct name *names_add(struct names *names, const struct host *host);
