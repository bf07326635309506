/* Judges a request for a sandbox against its policy, which it can only narrow. */
#pragma once

#include "sandbox/registry.h"

enum {
    METADATA_SIZE_MAX = 16384,
    SANDBOX_VARIABLES_SIZE_MAX = 200000,
};

/* Whatever is 0 or NULL is left to the policy or the image. */
struct sandbox_request {
    struct actor actor;
    const char *policy;
    const char *image;
    const char *tier;
    const char *workdir;
    uint32_t millicpus;
    uint64_t memory_bytes;
    int64_t timeout_ms;
    json_t *variables;
    json_t *metadata; /* may also carry berm.tier, berm.cpus and berm.memory */
    json_t *network;  /* see policy/narrowing.h */
    bool attached;
    const char *idempotency_key;
    struct digest digest; /* of the request, to tell a retry from another use of the idempotency key */
};

struct admitted {
    struct sandbox_record record;
    struct launcher_request launch;
    struct buffer setup; /* the arguments of AGENT_SETUP, up to the certificates */
    struct digest policy_digest;
};

void admitted_free(struct admitted *admitted);

/* `admitted` comes zeroed, and must be freed either way. `refusal` is set if a rule was the cause. */
must_check int admit(struct registry *registry, struct sandbox_request request, struct admitted *admitted,
                     struct reason *refusal, struct error *err);

/* Checks a narrowing against the policy, at a create or later. `refusal` is set if a rule was the cause. */
must_check int admit_network(const json_t *network, const char *policy, const struct egress *egress,
                             struct reason *refusal, struct error *err);
