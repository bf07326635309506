/* A command's life as one streamed reply. The two APIs differ only in how they write it. */
#pragma once

#include "api/call.h"
#include "api/command_ending.h"
#include "store/denials.h"

struct command_view {
    int (*started)(struct call *call, uint32_t pid, uint64_t offset, struct error *err);
    int (*output)(struct call *call, enum command_item stream, const uint8_t *data, size_t size,
                  struct error *err);
    int (*gap)(struct call *call, uint64_t size, struct error *err);
    /* `outcome` is NULL if the stream was not to follow the command to its end. */
    int (*ended)(struct call *call, const struct command_outcome *outcome, struct error *err);
};

struct command_request {
    const char *user;
    const char *cwd;
    const char *tag;
    const char *program; /* NULL if it is the first of `arguments` */
    json_t *arguments;
    json_t *variables;
    uint32_t flags;
    int64_t columns;
    int64_t rows;
    int64_t timeout_ms;      /* as asked for, or 0 */
    int64_t timeout_lead_ms; /* how much sooner to act on it */
};

struct selector {
    int64_t pid;
    const char *tag;
};

void put_selector(struct buffer *arguments, const struct selector *selector);

/* Reads `cols` and `rows`, which are 80 and 24 unless given. */
must_check int read_terminal_size(const json_t *size, int64_t *ret_columns, int64_t *ret_rows,
                                  struct error *err);

must_check int command_stream_start(struct call *call, const struct command_request *request,
                                    const struct command_view *view, struct error *err);
must_check int command_stream_attach(struct call *call, const struct selector *selector, uint32_t flags,
                                     uint64_t offset, const struct command_view *view, struct error *err);

/* What the sandbox was denied while the call's command ran. */
must_check int command_stream_denials(const struct call *call, json_t **ret_denials, struct error *err);

must_check int command_signal(struct call *call, const struct selector *selector, int64_t signal,
                              call_answer *reply, struct error *err);
must_check int command_resize(struct call *call, const struct selector *selector, const json_t *size,
                              call_answer *reply, struct error *err);

/* The caller then writes to the call's channel. */
must_check int command_open_input(struct call *call, const struct selector *selector, bool close_afterwards,
                                  call_answer *reply, struct error *err);
