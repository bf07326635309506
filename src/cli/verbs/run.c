#include "cli/command.h"
#include "cli/provision.h"
#include "cli/verb.h"

static int run(const struct options *options, struct error *err)
{
    struct outcome outcome = outcome_begin(option_given(options, OPTION_JSON));
    autoclose_api struct api api = API_UNOPENED;
    autojson json_t *request = NULL, *sandbox = NULL;
    int r = command_describe(options, &request, err);
    if (r >= 0)
        r = api_open(&api, err);
    if (r >= 0)
        r = provision_create(&api, options, true, &sandbox, err);

    const char *id = json_string_member(sandbox, "id");
    outcome_set_sandbox(&outcome, sandbox);
    if (r >= 0)
        r = provision_mounts(&api, id, options, err);
    if (r >= 0)
        r = command_run(&api, id, request, &outcome, err);

    if (r < 0 && id && api.status == 410 && api.reason) {
        /* The sandbox met a limit before the command could start. */
        autojson json_t *end = json_pack("{sO}", "reason", api.reason);
        outcome_set_end(&outcome, end);
    } else if (r < 0) {
        outcome_set_failure(&outcome, api.error_code, err->message, api.reason);
    }
    /* Otherwise it ends with the connection, which spares a short command the wait. */
    if (r < 0 && id)
        provision_discard(&api, id);
    api_close(&api);
    return outcome_finish(&outcome);
}

const struct verb VERB_RUN = {
    .name = "run",
    .summary = "Run a command in a new sandbox, which ends with it",
    .usage = "[OPTIONS] -- COMMAND...",
    .help = "Options:\n" SANDBOX_OPTIONS_HELP COMMAND_OPTIONS_HELP "\n" EXIT_STATUS_HELP "\n"
            "Examples:\n"
            "  berm run -- python3 -c 'print(6 * 7)'\n"
            "  berm run --timeout 10s --json -- python3 - < generated.py\n"
            "  berm run --mount .:/home/user/app --workdir /home/user/app -- make test\n"
            "  berm run -t -- bash\n",
    .syntax = {.options = SANDBOX_OPTIONS | OPTION_ENV | OPTION_TERMINAL | OPTION_JSON, .command = true},
    .run = run,
    .runs_command = true,
};
