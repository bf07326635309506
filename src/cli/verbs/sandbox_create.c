#include "cli/print.h"
#include "cli/provision.h"
#include "cli/verb.h"

static int create(const struct options *options, struct error *err)
{
    autoclose_api struct api api = API_UNOPENED;
    autojson json_t *sandbox = NULL;
    int r = api_open(&api, err);
    if (r >= 0)
        r = provision_create(&api, options, false, &sandbox, err);
    if (r < 0)
        return r;

    const char *id = json_string_member(sandbox, "id");
    r = provision_mounts(&api, id, options, err);
    if (r >= 0)
        r = option_given(options, OPTION_JSON) ? print_json(sandbox, err) : print_line(id, err);
    if (r < 0)
        provision_discard(&api, id);
    return r;
}

const struct verb VERB_SANDBOX_CREATE = {
    .group = "sandbox",
    .name = "create",
    .summary = "Start a sandbox that stays, and print its id",
    .usage = "[OPTIONS]",
    .help = "Options:\n" SANDBOX_OPTIONS_HELP "  --json              print the sandbox as a JSON object\n"
            "\n"
            "Example:\n"
            "  id=$(berm sandbox create --timeout 20m --mount src:/home/user/src)\n",
    .syntax = {.options = SANDBOX_OPTIONS | OPTION_JSON},
    .run = create,
};
