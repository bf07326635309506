#include "gateway/scrubber.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "base/text.h"

#define TOKEN_PUNCTUATION "-._~+/=%\\"

void scrubber_free(struct scrubber *scrubber)
{
    buffer_free(&scrubber->patterns);
    buffer_free(&scrubber->held_lower);
    buffer_free(&scrubber->held_output);
    *scrubber = (struct scrubber){0};
}

bool scrubber_is_active(const struct scrubber *scrubber)
{
    return scrubber->patterns.length > 0 || scrubber->patterns.failed;
}

static void append_lower(struct buffer *buffer, const uint8_t *data, size_t size)
{
    uint8_t *room = buffer_reserve(buffer, size);
    if (!room)
        return;
    for (size_t i = 0; i < size; i++)
        room[i] = data[i] >= 'A' && data[i] <= 'Z' ? data[i] + ('a' - 'A') : data[i];
    buffer_commit(buffer, size);
}

#define FOR_EACH_PATTERN(pattern, scrubber)                                              \
    for (const char *pattern = buffer_string(&(scrubber)->patterns);                     \
         (pattern) < buffer_string(&(scrubber)->patterns) + (scrubber)->patterns.length; \
         (pattern) += strlen(pattern) + 1)

static void add_spelling(struct scrubber *scrubber, const struct buffer *spelling)
{
    scrubber->patterns.failed |= spelling->failed;
    FOR_EACH_PATTERN(known, scrubber)
    if (strcasecmp(known, buffer_string(spelling)) == 0)
        return;
    if (spelling->length == 0)
        return;
    append_lower(&scrubber->patterns, spelling->data, spelling->length + 1);
    scrubber->longest = MAX(scrubber->longest, spelling->length);
    for (size_t i = 0; i < spelling->length; i++)
        scrubber->in_token[spelling->data[i]] = true;
}

static void add_percent_encoded(struct scrubber *scrubber, const char *secret, const char *kept)
{
    autofree_buffer struct buffer spelling = {0};
    for (; *secret; secret++) {
        if (isalnum((uint8_t)*secret) || strchr(kept, *secret))
            buffer_append(&spelling, secret, 1);
        else
            buffer_printf(&spelling, "%%%02x", (uint8_t)*secret);
    }
    add_spelling(scrubber, &spelling);
}

static void add_escaped(struct scrubber *scrubber, const char *secret, const char *escaped,
                        const char *numbered)
{
    autofree_buffer struct buffer spelling = {0};
    for (; *secret; secret++) {
        if (strchr(numbered, *secret)) {
            buffer_printf(&spelling, "\\u%04x", (uint8_t)*secret);
            continue;
        }
        if (strchr(escaped, *secret))
            buffer_append_string(&spelling, "\\");
        buffer_append(&spelling, secret, 1);
    }
    add_spelling(scrubber, &spelling);
}

void scrubber_add(struct scrubber *scrubber, const char *secret)
{
    for (int character = 1; character < 128; character++)
        scrubber->in_token[character] |= isalnum(character) || strchr(TOKEN_PUNCTUATION, character);
    add_escaped(scrubber, secret, "", "");
    add_escaped(scrubber, secret, "\"\\", "");
    add_escaped(scrubber, secret, "\"\\/", "");
    /* As Go, Gson and .NET write JSON. */
    add_escaped(scrubber, secret, "\"\\", "<>&");
    add_escaped(scrubber, secret, "\"\\", "<>&'=");
    add_escaped(scrubber, secret, "\\", "<>&'+`\"");
    add_percent_encoded(scrubber, secret, "-._~");
    add_percent_encoded(scrubber, secret, "-._~/");
}

void scrubber_add_base64(struct scrubber *scrubber, struct buffer *encoded)
{
    buffer_truncate(encoded, strcspn(buffer_string(encoded), "="));
    scrubber->patterns.failed |= encoded->failed;
    scrubber_add(scrubber, buffer_string(encoded));
}

/* Two matches that overlap show that the text repeats, and there is another at each period for as long as it
 * does. To search for each would cost the secret's length for every byte. */
static const uint8_t *last_repeat(const uint8_t *match, size_t period, size_t length, const uint8_t *end)
{
    while (period < length && (size_t)(end - match) >= length + period &&
           memcmp(match + length, match + length - period, period) == 0)
        match += period;
    return match;
}

/* Matches are sought in a copy that is never overwritten, so one that overlaps another is found too. */
static void mask(const struct scrubber *scrubber, const struct buffer *lower, uint8_t *output)
{
    const uint8_t *end = lower->data + lower->length;
    FOR_EACH_PATTERN(pattern, scrubber)
    {
        size_t length = strlen(pattern);
        const uint8_t *last = NULL;
        for (const uint8_t *match = lower->data;
             (match = memmem(match, (size_t)(end - match), pattern, length)); match = last + 1) {
            last = last ? last_repeat(match, (size_t)(match - last), length, end) : match;
            memset(output + (match - lower->data), '*', (size_t)(last - match) + length);
        }
    }
}

static void release(struct scrubber *scrubber, size_t size, struct buffer *out)
{
    buffer_append(out, scrubber->held_output.data, size);
    buffer_consume(&scrubber->held_output, size);
    buffer_consume(&scrubber->held_lower, size);
}

static bool has_failed(const struct scrubber *scrubber, struct buffer *out)
{
    out->failed |= scrubber->patterns.failed || scrubber->held_lower.failed || scrubber->held_output.failed;
    return out->failed;
}

void scrubber_feed(struct scrubber *scrubber, const void *data, size_t size, struct buffer *out)
{
    if (size == 0 || !scrubber_is_active(scrubber)) {
        buffer_append(out, data, size);
        return;
    }
    append_lower(&scrubber->held_lower, data, size);
    buffer_append(&scrubber->held_output, data, size);
    if (has_failed(scrubber, out))
        return;
    const struct buffer *lower = &scrubber->held_lower;
    mask(scrubber, lower, scrubber->held_output.data);

    size_t kept = 0;
    while (kept < MIN(lower->length, scrubber->longest - 1) &&
           scrubber->in_token[lower->data[lower->length - 1 - kept]])
        kept++;
    release(scrubber, lower->length - kept, out);
}

void scrubber_flush(struct scrubber *scrubber, struct buffer *out)
{
    if (!has_failed(scrubber, out))
        release(scrubber, scrubber->held_output.length, out);
}

void scrubber_pass_whole(const struct scrubber *scrubber, const void *data, size_t size, struct buffer *out)
{
    autofree_buffer struct buffer lower = {0};
    if (scrubber_is_active(scrubber))
        append_lower(&lower, data, size);
    out->failed |= lower.failed;
    if (has_failed(scrubber, out))
        return;
    buffer_append(out, data, size);
    if (!out->failed && lower.length > 0)
        mask(scrubber, &lower, out->data + out->length - size);
}
