/* The description of one file in a sandbox. */
#pragma once

#include "wire/message.h"

struct entry {
    const char *path;
    uint32_t mode;          /* st_mode, of the link itself if this is one */
    uint32_t followed_mode; /* of what a link leads to, or 0 if it dangles */
    uint64_t size;
    int64_t modified_ms;
    const char *owner;
    const char *group;
    const char *link_text;     /* "" unless this is a link */
    const char *link_resolved; /* absolute, or the text if the link dangles */
    struct reader metadata;    /* a list of names and values */
};

void put_entry(struct buffer *message, const struct entry *entry);
struct entry get_entry(struct reader *reader);
