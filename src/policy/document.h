/* One YAML document as a tree of bounded depth, without aliases or tags. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "base/error.h"

enum node_kind {
    NODE_EMPTY, /* nothing, `~` or `null` */
    NODE_SCALAR,
    NODE_LIST,
    NODE_MAPPING,
};

struct node {
    enum node_kind kind;
    size_t line;
    char *text;         /* of a scalar or an empty node */
    struct node *first; /* a list's items, or a mapping's keys and values in turn */
    struct node *next;
};

void document_free(struct node **root);
#define autofree_document __attribute__((cleanup(document_free)))

/* The root is NULL if the text holds only blanks and comments. Mistakes read "FILE:LINE: cause; fix". */
must_check int document_parse(const char *file_name, const void *text, size_t size, struct node **ret_root,
                              struct error *err);
