#include "policy/cache.h"

#include "base/clock.h"
#include "policy/files.h"

struct cached_policy *policy_cache_entry(struct policy_cache *cache, const char *name)
{
    struct cached_policy *cached;
    LIST_FOREACH (cached, cache, entry)
        if (string_equal(cached->name, name))
            return cached;
    cached = is_valid_name(name) ? calloc(1, sizeof(*cached)) : NULL;
    if (!cached)
        return NULL;
    copy_string(cached->name, sizeof(cached->name), name);
    LIST_INSERT_HEAD(cache, cached, entry);
    return cached;
}

static void forget_versions(struct cached_policy *cached)
{
    policy_free(&cached->policy);
    buffer_free(&cached->text);
    buffer_free(&cached->rejected_text);
    cached->usable = false;
}

/* An editor may rename the file away before it writes the new one. */
static enum policy_change note_missing(struct cached_policy *cached, const struct error *err)
{
    int64_t now_ms = clock_boot_ms();
    if (!cached->withdraw_at_ms)
        cached->withdraw_at_ms = now_ms + POLICY_MISSING_GRACE_MS;
    if (cached->status == -ENOENT || (cached->usable && now_ms < cached->withdraw_at_ms))
        return POLICY_UNCHANGED;
    forget_versions(cached);
    cached->status = -ENOENT;
    cached->mistake = *err;
    return POLICY_REPLACED;
}

static enum policy_change note_mistake(struct cached_policy *cached, const struct error *err)
{
    bool known = cached->status == -EUCLEAN && string_equal(cached->mistake.message, err->message);
    cached->status = -EUCLEAN;
    cached->mistake = *err;
    return known ? POLICY_UNCHANGED : POLICY_REJECTED;
}

static struct buffer move_buffer(struct buffer *buffer)
{
    struct buffer moved = *buffer;
    *buffer = (struct buffer){0};
    return moved;
}

enum policy_change policy_cache_refresh(struct cached_policy *cached)
{
    char path[PATH_MAX];
    struct error err;
    autofree_buffer struct buffer text = {0};
    int r = policy_path(cached->name, path, &err);
    if (r >= 0)
        r = read_config_file(path, &text, &err);
    if (r == -ENOENT)
        return note_missing(cached, &err);
    cached->withdraw_at_ms = 0;

    const struct buffer *last = cached->status == 0 ? &cached->text : &cached->rejected_text;
    if (r >= 0 && text.length > 0 && text.length == last->length &&
        memcmp(text.data, last->data, text.length) == 0)
        return POLICY_UNCHANGED;
    buffer_free(&cached->rejected_text);
    if (r < 0)
        return note_mistake(cached, &err);

    struct policy policy;
    r = policy_parse(path, text.data, text.length, &policy, &err);
    if (r < 0) {
        if (r != -ENOMEM)
            cached->rejected_text = move_buffer(&text);
        return note_mistake(cached, &err);
    }
    forget_versions(cached);
    cached->policy = policy;
    cached->text = move_buffer(&text);
    cached->usable = true;
    cached->status = 0;
    cached->mistake.message[0] = 0;
    return POLICY_REPLACED;
}

void policy_cache_drop(struct cached_policy *cached)
{
    LIST_REMOVE(cached, entry);
    forget_versions(cached);
    free(cached);
}

void policy_cache_free(struct policy_cache *cache)
{
    for (struct cached_policy *cached = LIST_FIRST(cache), *next; cached; cached = next) {
        next = LIST_NEXT(cached, entry);
        policy_cache_drop(cached);
    }
}
