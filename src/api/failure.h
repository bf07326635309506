/* How a negative errno becomes a reply, in each dialect. */
#pragma once

#include "api/call.h"

/* Errno values with a meaning of their own in the API, beside the agent's and SANDBOX_GONE. */
enum {
    NOT_AUTHENTICATED = EKEYREJECTED,
    NOT_ALLOWED_BY_ROLE = EKEYEXPIRED,
    WRONG_METHOD = EBADRQC,
    WRONG_MEDIA_TYPE = EMEDIUMTYPE,
};

/* Replies with the failure, or breaks the reply off if it is too late for that. A refusal that has a reason
 * is recorded. */
void call_fail(struct call *call, int code, const struct error *err);

/* Sets the call's reason, and returns `code` with its message. */
int refuse_with_reason(struct call *call, int code, struct reason reason, struct error *err);

/* Gives a failure that the agent reported the rule behind it, if it has one. Returns the code to fail with.
 */
int explain_agent_failure(struct call *call, int code, const char *message, struct error *err);

/* 501, naming the feature. */
int refuse_unbuilt(const char *feature, struct error *err);
