#include "policy/overlap.h"

#include "base/text.h"
#include "policy/path_pattern.h"

enum {
    ADDRESS_BITS = 128,
    COST_OF_A_PATTERN = 20000, /* it takes memory, and time later */
};

bool path_pattern_covers(const char *outer, const char *inner)
{
    return path_pattern_matches(outer, inner, strlen(inner));
}

/* What is left of two patterns, once `length` bytes of their intersection are written. */
struct merge {
    const char *a, *b;
    size_t length;
};

static void push(struct buffer *pending, const char *a, const char *b, size_t length)
{
    buffer_append(pending, &(struct merge){a, b, length}, sizeof(struct merge));
}

/* A star either ends, or takes in what the other pattern has next. */
static void advance(struct merge at, char *text, struct buffer *pending)
{
    if (*at.b == '*' && *at.a != '*')
        at = (struct merge){at.b, at.a, at.length};
    if (*at.a == '*' && *at.b == '*') {
        if (at.length == 0 || text[at.length - 1] != '*')
            text[at.length++] = '*';
        push(pending, at.a + 1, at.b, at.length);
        push(pending, at.a, at.b + 1, at.length);
        return;
    }
    /* The longer text goes on top, as what lies below it will write over that byte. */
    if (*at.a == '*')
        push(pending, at.a + 1, at.b, at.length);
    if (*at.b && (*at.a == '*' || *at.a == *at.b)) {
        text[at.length] = *at.b;
        push(pending, at.a + (*at.a != '*'), at.b + 1, at.length + 1);
    }
}

static bool ends_agree(const char *a, const char *b)
{
    for (size_t i = 0; a[i] != '*' && b[i] != '*' && (a[i] || b[i]); i++)
        if (a[i] != b[i])
            return false;
    for (size_t i = strlen(a), j = strlen(b); i > 0 && j > 0 && a[i - 1] != '*' && b[j - 1] != '*'; i--, j--)
        if (a[i - 1] != b[j - 1])
            return false;
    return true;
}

bool path_patterns_intersect(const char *a, const char *b, json_t *patterns, int64_t *budget)
{
    if (--*budget < 0 || !ends_agree(a, b))
        return *budget >= 0;
    const char *inner = path_pattern_covers(a, b) ? b : path_pattern_covers(b, a) ? a : NULL;
    if (inner)
        return json_object_set_new(patterns, inner, json_null()) == 0;
    if (!strchr(a, '*') || !strchr(b, '*'))
        return true;

    autofree char *text = malloc(strlen(a) + strlen(b) + 1);
    autofree_buffer struct buffer pending = {.failed = !text};
    push(&pending, a, b, 0);
    while (text && pending.length > 0 && --*budget >= 0) {
        struct merge at;
        memcpy(&at, pending.data + pending.length - sizeof(at), sizeof(at));
        buffer_truncate(&pending, pending.length - sizeof(at));
        if (*at.a || *at.b) {
            advance(at, text, &pending);
            continue;
        }
        *budget -= COST_OF_A_PATTERN;
        pending.failed |= json_object_setn_new(patterns, text, at.length, json_null()) < 0;
    }
    return !pending.failed && *budget >= 0;
}

bool address_range_covers(const struct address_range *outer, const struct address_range *inner)
{
    return outer->prefix_length <= inner->prefix_length && address_range_contains(outer, &inner->first);
}

/* Moves to the first address after the range. False if there is none. */
static bool step_over(const struct address_range *range, struct address *address)
{
    *address = range->first;
    for (unsigned bit = range->prefix_length; bit-- > 0;) {
        uint8_t mask = (uint8_t)(0x80U >> bit % 8);
        address->bytes[bit / 8] ^= mask;
        if (address->bytes[bit / 8] & mask)
            return true;
    }
    return false;
}

bool address_ranges_cover(const struct address_range *ranges, size_t count, const struct address_range *inner)
{
    struct address next = inner->first;
    for (;;) {
        size_t i = 0;
        while (i < count && !address_range_contains(&ranges[i], &next))
            i++;
        if (i == count)
            return false;
        if (address_range_covers(&ranges[i], inner) || !step_over(&ranges[i], &next))
            return true;
        /* No IPv6 range holds the IPv4 addresses that lie in its midst. */
        if (address_is_ipv4(&next) && !address_is_ipv4(&inner->first))
            (void)step_over(&(struct address_range){next, ADDRESS_BITS - 32}, &next);
        if (!address_range_contains(inner, &next))
            return true;
    }
}
