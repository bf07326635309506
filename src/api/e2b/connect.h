/* The Connect protocol with its JSON codec, which is all that E2B's clients use. */
#pragma once

#include "api/call.h"

/* Checks the content type, and sets the call's dialect. */
must_check int connect_begin(struct call *call, bool streaming, struct error *err);

/* Takes one enveloped message off the front of `bytes`. `ret_message` stays as it is if none is whole yet. */
must_check int connect_take_message(struct buffer *bytes, size_t limit, json_t **ret_message,
                                    struct error *err);

/* The user that the request names, or "". */
must_check int connect_user(const struct call *call, char ret_user[NAME_SIZE], struct error *err);
must_check int basic_user_parse(const char *authorization, char ret_user[NAME_SIZE], struct error *err);

/* Connect-Timeout-Ms, or 0. */
must_check int connect_timeout(const struct call *call, int64_t *ret_ms, struct error *err);

/* Sends `keepalive` whenever the stream has been quiet for as long as the client allows. */
must_check int connect_keep_alive(struct call *call, call_step *keepalive, struct error *err);

/* Each begins the reply if need be. The first takes `message`. */
must_check int connect_send(struct call *call, json_t *message, struct error *err);
must_check int connect_send_text(struct call *call, const char *json, size_t size, struct error *err);

/* `code` is NULL for success. */
must_check int connect_end_stream(struct call *call, const char *code, const char *message,
                                  struct error *err);

/* The reply {} to a unary call. */
call_answer connect_answer_empty;
