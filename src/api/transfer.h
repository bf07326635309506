/* File requests and bodies on their way to and from the agent, in flat memory. */
#pragma once

#include "api/body_reader.h"
#include "api/call.h"

/* Records the event, and starts the arguments that every file operation shares. */
must_check int begin_file_request(struct call *call, const char *event, const char *user, const char *path,
                                  struct buffer *arguments, struct error *err);

/* Replies with the file's bytes. */
must_check int download_file(struct call *call, const char *user, const char *path, struct error *err);

/* Asks the agent to take a file. Its bytes then go to the call's channel. */
must_check int begin_upload(struct call *call, const char *user, const char *path, uint32_t mode,
                            uint64_t mtime, const struct buffer *metadata, call_answer *on_stored,
                            struct error *err);

/* Sends the request's whole body as the input of the call's open channel. Uses the call's state. */
must_check int forward_body(struct call *call, struct error *err);
