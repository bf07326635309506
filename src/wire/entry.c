#include "wire/entry.h"

void put_entry(struct buffer *message, const struct entry *entry)
{
    put_string(message, entry->path);
    put_u32(message, entry->mode);
    put_u32(message, entry->followed_mode);
    put_u64(message, entry->size);
    put_u64(message, (uint64_t)entry->modified_ms);
    put_string(message, entry->owner);
    put_string(message, entry->group);
    put_string(message, entry->link_text);
    put_string(message, entry->link_resolved);
    put_bytes(message, entry->metadata.data, entry->metadata.size);
}

struct entry get_entry(struct reader *reader)
{
    struct entry entry;
    entry.path = get_string(reader);
    entry.mode = get_u32(reader);
    entry.followed_mode = get_u32(reader);
    entry.size = get_u64(reader) & INT64_MAX;
    entry.modified_ms = (int64_t)get_u64(reader);
    entry.owner = get_string(reader);
    entry.group = get_string(reader);
    entry.link_text = get_string(reader);
    entry.link_resolved = get_string(reader);
    entry.metadata = get_list(reader);
    return entry;
}
