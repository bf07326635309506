/* The headers that the gateway sets on a request, and the secrets that it must keep out of the reply. */
#pragma once

#include "gateway/scrubber.h"
#include "gateway/tenant.h"

/* Starts zeroed. */
struct credentials {
    struct buffer headers;  /* whole lines */
    struct buffer reserved; /* a line for each header that carries a secret on some path of the host */
    size_t references;      /* to the key's secrets */
    bool managed;           /* the host has a secret, so the guest may present no credential of its own */
};

void credentials_free(struct credentials *credentials);

/* Fills in `credentials` and `scrubber`, or the refusal. */
bool credentials_gather(const struct tenant *tenant, const struct attempt *attempt,
                        const struct egress_rule *rule, bool over_tls, struct credentials *credentials,
                        struct scrubber *scrubber, struct refusal *refusal);

/* Whether a header of the guest's must be left out. */
bool credentials_displace(const struct credentials *credentials, const char *name);

void append_base64(struct buffer *buffer, const char *text);
