/* How run, exec or shell turned out, and the exit status that says so. */
#pragma once

#include "base/text.h"
#include "cli/capture.h"

enum {
    STATUS_TIME_LIMIT = 124,
    STATUS_BERM_FAILED = 125,
    STATUS_NOT_EXECUTABLE = 126,
    STATUS_NOT_FOUND = 127,
    STATUS_SIGNAL_BASE = 128,
    STATUS_CEILING = 137,
};

struct outcome {
    int status;
    json_t *reason;
    json_t *denials; /* they explain, and never change the status */
    bool json;       /* output is captured, and printed with the rest as one object */
    struct capture stdout_capture;
    struct capture stderr_capture;
    char sandbox[SANDBOX_ID_SIZE];
    char tier[NAME_SIZE];
    int64_t started_ms;
};

struct outcome outcome_begin(bool json);

void outcome_set_sandbox(struct outcome *outcome, const json_t *sandbox);

/* From an end frame's object. */
void outcome_set_end(struct outcome *outcome, const json_t *end);

/* berm's own failure. `code` may be NULL or empty. `cause` is the reason that the server gave, if any. */
void outcome_set_failure(struct outcome *outcome, const char *code, const char *message, const json_t *cause);

/* Prints and frees the outcome, and returns the exit status. */
int outcome_finish(struct outcome *outcome);
