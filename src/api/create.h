/* Creating and killing, as both APIs do them. */
#pragma once

#include "api/call.h"

/* Fills in the caller, and runs `reply` once the sandbox is running. A retry with the same Idempotency-Key
 * runs it for the sandbox that the first try made. */
typedef int created_reply(struct call *call, const struct sandbox_record *record, struct error *err);
must_check int create_and_reply(struct call *call, struct sandbox_request request, created_reply *reply,
                                struct error *err);

/* Answers 204 when the sandbox's processes are gone. */
call_step kill_and_reply;
