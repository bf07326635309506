#pragma once

#include "cli/options.h"

enum {
    STATUS_USAGE = 2
};

struct verb {
    const char *group; /* NULL for a verb that stands alone */
    const char *name;
    const char *summary;
    const char *usage; /* what follows the verb */
    const char *help;
    struct syntax syntax;

    /* Returns the exit status, or a negative errno for the caller to report. NULL if only berm-full has it.
     */
    int (*run)(const struct options *options, struct error *err);

    /* It exits with a command's status, so that its own failures need one that commands rarely use. */
    bool runs_command;

    /* Status 1 is an answer, so its failures give STATUS_USAGE. */
    bool answers_by_status;

    /* If not NULL, this is said in place of any usage mistake, whose message might repeat a secret. */
    const char *discreet_usage;

    void (*after_failure)(void); /* may be NULL */
};

extern const struct verb VERB_ENV, VERB_RUN, VERB_SERVE;
extern const struct verb VERB_KEY_CREATE, VERB_KEY_LS, VERB_KEY_REVOKE, VERB_KEY_ROTATE;
extern const struct verb VERB_POLICY_CHECK, VERB_POLICY_DIFF, VERB_POLICY_EXPLAIN, VERB_POLICY_SUGGEST;
extern const struct verb VERB_SECRET_LS, VERB_SECRET_RM, VERB_SECRET_SET;
extern const struct verb VERB_SANDBOX_CP, VERB_SANDBOX_CREATE, VERB_SANDBOX_EXEC, VERB_SANDBOX_INFO,
    VERB_SANDBOX_KILL, VERB_SANDBOX_LOGS, VERB_SANDBOX_LS, VERB_SANDBOX_SHELL;

/* clang-format off */
#define SANDBOX_OPTIONS_HELP \
    "  --policy NAME       the policy that bounds the sandbox (default: your key's)\n" \
    "  --image NAME        the image to start from (default: base)\n" \
    "  --tier TIER         the kind of isolation (default: the policy's)\n" \
    "  --workdir DIR       where commands start; it is created if missing\n" \
    "  --timeout TIME      end the sandbox after 30s, 5m, 1h30m... (default: the policy's lifetime)\n" \
    "  --mount HOST:GUEST  copy a file or tree in; the original stays out of reach. Repeatable\n"

#define COMMAND_OPTIONS_HELP \
    "  -e, --env K=V       set a variable for the command. Repeatable\n" \
    "  -t, --tty           give the command a terminal\n" \
    "  --json              print one JSON object at the end, in place of the output\n"

#define EXIT_STATUS_HELP \
    "The exit status is the command's, or 124 at a time limit, 137 at another ceiling, 125 if berm\n" \
    "failed, 126 if the command cannot be executed, and 127 if it was not found.\n"
/* clang-format on */
