#include "cli/api.h"
#include "cli/print.h"
#include "cli/verb.h"

static int kill_all(const struct options *options, struct error *err)
{
    autoclose_api struct api api = API_UNOPENED;
    int r = api_open(&api, err);
    if (r < 0)
        return r;

    int status = EXIT_SUCCESS;
    for (size_t i = 0; i < options->operands.count; i++) {
        const char *id = options->operands.items[i];
        if (check_sandbox_id(id, err) < 0 ||
            api_call(&api, "DELETE", api_path("/sandboxes/%s", id).text, NULL, NULL, err) < 0) {
            complain("%s", err->message);
            status = EXIT_FAILURE;
        }
    }
    return status;
}

const struct verb VERB_SANDBOX_KILL = {
    .group = "sandbox",
    .name = "kill",
    .summary = "End sandboxes, and discard their files",
    .usage = "ID...",
    .help = "It returns once their processes are gone. If one cannot be ended, the rest still are.\n"
            "\n"
            "Examples:\n"
            "  berm sandbox kill \"$id\"\n"
            "  berm sandbox ls --json | jq -r '.[].id' | xargs -r berm sandbox kill\n",
    .syntax = {.operands_min = 1, .operands_max = SIZE_MAX, .operands = "a sandbox's id"},
    .run = kill_all,
};
