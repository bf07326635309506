/* What is stored about a sandbox, during its life and after. */
#pragma once

#include "base/json.h"
#include "policy/policy.h"
#include "store/store.h"

/* Why something was refused or ended. It is absent if `code` is empty. */
struct reason {
    char code[32];
    char rule[48];  /* the policy field or request setting, or "" */
    char limit[48]; /* its value, or "" */
    char message[512];
};

enum sandbox_state {
    SANDBOX_STARTING,
    SANDBOX_RUNNING,
    SANDBOX_ENDING,
    SANDBOX_ENDED,
    SANDBOX_STATE_COUNT,
};

extern const char *const SANDBOX_STATE_NAMES[SANDBOX_STATE_COUNT];

/* The limits that the request set below the policy's. */
enum {
    NARROWED_CPUS = 1 << 0,
    NARROWED_MEMORY = 1 << 1,
};

struct sandbox_record {
    int64_t seq; /* the order of creation */
    char id[SANDBOX_ID_SIZE];
    enum sandbox_state state;
    char key[NAME_SIZE];
    char policy[NAME_SIZE];
    char image[NAME_SIZE];
    char image_digest[DIGEST_SIZE];
    enum isolation tier;
    struct limits limits;
    uint32_t narrowed;
    bool attached; /* it ends with the connection that created it */
    json_t *metadata;
    json_t *network; /* the request's narrowing, or NULL; the database drops it when the sandbox ends */
    int64_t created_ms;
    int64_t started_ms; /* 0 if it never ran */
    int64_t timeout_ms; /* as last asked for, before it was held to the lifetime */
    int64_t deadline_ms;
    int64_t ended_ms;
    struct reason reason;
    char request_digest[DIGEST_SIZE];
};

void sandbox_record_free(struct sandbox_record *record);
#define autofree_record __attribute__((cleanup(sandbox_record_free)))

/* Sets `seq`. `idempotency_key` may be NULL. */
must_check int sandbox_record_insert(struct store *store, struct sandbox_record *record,
                                     const char *idempotency_key, struct error *err);

/* Stores the state, the times and the reason. */
must_check int sandbox_record_update(struct store *store, const struct sandbox_record *record,
                                     struct error *err);

must_check int sandbox_record_set_network(struct store *store, const struct sandbox_record *record,
                                          const json_t *network, struct error *err);

/* These return 1, or 0 if there is none. */
must_check int sandbox_record_find(struct store *store, const char *id, struct sandbox_record *ret_record,
                                   struct error *err);
must_check int sandbox_record_find_request(struct store *store, const char *key, const char *idempotency_key,
                                           struct sandbox_record *ret_record, struct error *err);

/* The newest before `seq`. `key` may be NULL for anyone's. */
must_check int sandbox_record_before(struct store *store, int64_t seq, const char *key, bool ended_too,
                                     struct sandbox_record *ret_record, struct error *err);
