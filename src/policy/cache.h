/* The last sound version of each policy file, which stays in force while the file has a mistake. */
#pragma once

#include <sys/queue.h>

#include "policy/policy.h"

enum {
    POLICY_MISSING_GRACE_MS = 200
};

struct cached_policy {
    char name[NAME_SIZE];
    bool usable; /* false, with `policy` zeroed, if the file is missing or has not yet been sound */
    struct policy policy;
    struct buffer text;   /* of the version in force */
    int status;           /* of the file as it is now: 0, -ENOENT, or -EUCLEAN */
    struct error mistake; /* if that is not 0 */
    unsigned users;       /* the caller's to count */

    /* Private. */
    struct buffer rejected_text;
    int64_t withdraw_at_ms; /* 0 unless the file was missing last time */
    LIST_ENTRY(cached_policy) entry;
};

LIST_HEAD(policy_cache, cached_policy);

enum policy_change {
    POLICY_UNCHANGED,
    POLICY_REPLACED, /* or withdrawn: all that pointed into `policy` is gone */
    POLICY_REJECTED, /* the file has a new mistake */
};

/* The entry lives as long as the cache, and has not been read yet if it is new. NULL for an invalid name, or
 * without memory. */
struct cached_policy *policy_cache_entry(struct policy_cache *cache, const char *name);

/* Reads the file, and parses it if its bytes differ from last time. A version in force is withdrawn only once
 * its file has been missing on refreshes POLICY_MISSING_GRACE_MS apart. */
enum policy_change policy_cache_refresh(struct cached_policy *cached);

/* Forgets an entry, such as one for a name that has no file. */
void policy_cache_drop(struct cached_policy *cached);
void policy_cache_free(struct policy_cache *cache);
