/* A key is a name with a role and a policy. Of its tokens only digests are stored. */
#pragma once

#include "base/json.h"
#include "base/text.h"
#include "store/store.h"

enum role {
    ROLE_AGENT,
    ROLE_VIEWER,
    ROLE_ADMIN,
    ROLE_COUNT,
};

extern const char *const ROLE_NAMES[ROLE_COUNT];
must_check int role_parse(const char *name, enum role *ret_role, struct error *err);

struct key {
    char name[NAME_SIZE];
    char policy[NAME_SIZE];
    enum role role;
};

/* These two give -ENOENT if there is none. */
must_check int key_find(struct store *store, const char *name, struct key *ret_key, struct error *err);
must_check int key_find_by_token(struct store *store, const char *token_digest, struct key *ret_key,
                                 struct error *err);

must_check int key_insert(struct store *store, const struct key *key, struct error *err);

/* Also lists it among the revoked keys, so it belongs in a transaction. */
must_check int key_delete(struct store *store, const char *name, struct error *err);

must_check int key_add_token(struct store *store, const char *name, const char *token_digest,
                             struct error *err);
must_check int key_delete_tokens(struct store *store, const char *name, struct error *err);
must_check int keys_list(struct store *store, json_t **ret_keys, struct error *err);

/* A key whose secrets the gateway may still have. No new key may take its name until that is settled. */
struct revoked_key {
    int64_t seq;
    char name[NAME_SIZE];
};

/* Returns 1, or 0 if there is none. With `name` NULL, finds the oldest. */
must_check int revoked_key_find(struct store *store, const char *name, struct revoked_key *ret_key,
                                struct error *err);
must_check int revoked_key_settle(struct store *store, int64_t seq, struct error *err);

/* The random value, made with the database, from which sandboxes' access tokens are derived. */
must_check int token_seed_read(struct store *store, char ret_seed[DIGEST_SIZE], struct error *err);
