#include "policy/mistake.h"

#include <ctype.h>
#include <sys/param.h>

#include "base/text.h"

enum {
    EXCERPT_LENGTH_MAX = 80,
    WORD_LENGTH_MAX = 40,
};

struct excerpt excerpt_of(const char *text)
{
    autofree_buffer struct buffer printable = {0};
    append_printable(&printable, text);
    const char *shown = buffer_string(&printable);

    size_t length = strnlen(shown, EXCERPT_LENGTH_MAX);
    while (length > 0 && (shown[length] & 0xc0) == 0x80)
        length--;

    struct excerpt excerpt;
    format_string(excerpt.text, sizeof(excerpt.text), "\"%.*s%s\"", (int)length, shown,
                  shown[length] ? "..." : "");
    return excerpt;
}

static bool same_letter(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* Counts insertions, deletions, replacements and swaps of neighbours. */
static size_t edit_distance(const char *a, size_t a_length, const char *b, size_t b_length)
{
    size_t cost[WORD_LENGTH_MAX + 1][WORD_LENGTH_MAX + 1] = {{0}};
    for (size_t i = 0; i <= a_length; i++) {
        for (size_t j = 0; j <= b_length; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t replaced = cost[i - 1][j - 1] + !same_letter(a[i - 1], b[j - 1]);
            cost[i][j] = MIN(replaced, MIN(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(a[i - 1], b[j - 2]) && same_letter(a[i - 2], b[j - 1]))
                cost[i][j] = MIN(cost[i][j], cost[i - 2][j - 2] + 1);
        }
    }
    return cost[a_length][b_length];
}

void suggestion_consider(struct suggestion *suggestion, const char *word)
{
    const char *typed = suggestion->typed;
    size_t typed_length = strlen(typed);
    size_t word_length = strlen(word);
    if (typed_length > WORD_LENGTH_MAX || word_length > WORD_LENGTH_MAX)
        return;

    size_t distance = edit_distance(typed, typed_length, word, word_length);
    bool misspelt = distance <= MIN(word_length / 3, 3U);
    bool part = typed_length >= 3 && word_length >= 3 && (strcasestr(word, typed) || strcasestr(typed, word));
    if ((misspelt || part) && (!suggestion->best || distance < suggestion->distance)) {
        suggestion->best = word;
        suggestion->distance = distance;
    }
}

struct advice advise_choice(const char *typed, const char *const *words, size_t count)
{
    struct suggestion suggestion = {.typed = typed};
    autofree_buffer struct buffer list = {0};
    for (size_t i = 0; i < count; i++) {
        suggestion_consider(&suggestion, words[i]);
        buffer_printf(&list, "%s%s", i > 0 ? ", " : "", words[i]);
    }

    struct advice advice;
    if (suggestion.best)
        format_string(advice.text, sizeof(advice.text), "did you mean %s?", suggestion.best);
    else
        format_string(advice.text, sizeof(advice.text), "use one of: %s", buffer_string(&list));
    return advice;
}
