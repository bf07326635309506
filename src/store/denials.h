/* A sandbox's `egress.denied` events, boiled down for a reader. */
#pragma once

#include "base/json.h"
#include "store/store.h"

enum {
    DENIALS_SHOWN_MAX = 20,
    DENIALS_SEARCHED_MAX = 1000, /* the newest in the range */
};

struct denial_range {
    int64_t after_seq;
    int64_t until_seq;
    bool latest; /* which to keep if there are too many: the latest, or else the first */
};

/* Returns an array of the events' details, oldest first, with no message twice. A lookup is left out where a
 * denied connection to the same host follows, which says more. */
must_check int denials_list(struct store *store, const char *sandbox, struct denial_range range,
                            json_t **ret_denials, struct error *err);

/* NULL if it has none. */
const char *denial_message(const json_t *denial);
