/* Opens a flow's upstream side: resolves the name once, judges each answer, and connects to one that passed.
 */
#pragma once

#include "gateway/flow.h"
#include "gateway/scrubber.h"

enum dial_purpose {
    DIAL_BYTES,
    DIAL_HTTP,
    DIAL_HTTPS, /* the server must prove that it is the flow's host */
};

/* The flow's stage is next stepped when the upstream side is ready, or else the flow's refusal is set. */
must_check int dial_begin(struct flow *flow, enum dial_purpose purpose);

void dial_cancel(struct flow *flow);

/* Closes the upstream side, so that another can be dialled. */
void dial_hang_up(struct flow *flow);

/* Appends the header that the upstream proxy wants, if it wants one. */
void append_proxy_credentials(const struct gateway *gateway, struct buffer *head);

/* For verifying servers. */
must_check int upstream_tls_new(const struct upstream_settings *settings, SSL_CTX **ret_context,
                                struct error *err);

/* A proxy that is sent the request itself may quote it, in an error page or in answer to TRACE. */
void guard_proxy_credentials(const struct gateway *gateway, struct scrubber *scrubber);

/* Whether the proxy was left to resolve a name whose address must now be judged. */
bool dial_lacks_address(const struct flow *flow, const struct egress_rule *rule);
