/* The narrowest rules that would let a policy allow what is wished for. */
#pragma once

#include "base/json.h"
#include "policy/policy.h"

struct proposal {
    const struct egress *egress;
    json_t *first; /* rules, as objects, that must come before the policy's own */
    json_t *last;
    json_t *notes; /* its keys say what was left out or needs a second look */
    bool failed;
};

struct proposal proposal_begin(const struct egress *egress);
void proposal_free(struct proposal *proposal);
#define autofree_proposal __attribute__((cleanup(proposal_free)))

void proposal_note(struct proposal *proposal, const char *format, ...) printf_like(2, 3);

struct wish {
    struct destination destination;
    const char *method, *path;       /* or NULL, for a connection */
    bool downloads;                  /* GET and HEAD of any path; `path` is then only an example */
    const struct address *addresses; /* where the name leads, as far as that is known */
    size_t address_count;
};

void proposal_grant(struct proposal *proposal, const struct wish *wish);

/* From a sandbox's events. All that they say of a destination was chosen by the guest. */
void proposal_grant_denials(struct proposal *proposal, const json_t *events);
