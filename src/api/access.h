/* Who a caller is, and which sandboxes are theirs. */
#pragma once

#include "api/call.h"

/* The name under which the admin socket's callers act. No key can have it. */
#define LOCAL_KEY_NAME "local"

/* Sets the call's actor and key, and checks its role against the route. */
must_check int authenticate_key(struct call *call, struct error *err);

/* A failed login. They are counted, and recorded at most once a second, as anyone can cause them. */
must_check int reject_caller(struct call *call, const char *message, struct error *err);

/* The key whose sandboxes the caller may see, or NULL for everyone's. */
const char *visible_key(const struct call *call);
bool may_see(const struct call *call, const struct sandbox_record *record);

/* Makes it the call's sandbox, ended or not. Another key's looks like one that never was. */
must_check int select_sandbox(struct call *call, const char *id, struct error *err);
