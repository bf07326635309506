/* Helps to word a mistake in a file that a person wrote. */
#pragma once

#include <stddef.h>

struct excerpt {
    char text[96];
};

/* The text in double quotes, safe on a terminal, and cut short if it is long. */
struct excerpt excerpt_of(const char *text);

/* Finds the known word that `typed` most likely stands for. Set `typed`, and leave the rest zeroed. */
struct suggestion {
    const char *typed;
    const char *best; /* NULL while nothing is close */
    size_t distance;
};

void suggestion_consider(struct suggestion *suggestion, const char *word);

struct advice {
    char text[400];
};

/* "did you mean WORD?" if one of the words is close to `typed`, else "use one of: WORD, WORD". */
struct advice advise_choice(const char *typed, const char *const *words, size_t count);
