#include "cli/copy.h"
#include "cli/location.h"
#include "cli/print.h"
#include "cli/verb.h"

static int copy(const struct options *options, struct error *err)
{
    struct location source = location_parse(options->operands.items[0]);
    struct location target = location_parse(options->operands.items[1]);
    if (!source.sandbox[0] == !target.sandbox[0]) {
        complain(
            "exactly one side must be ID:PATH, with a sandbox's whole id (see `berm sandbox cp --help`)");
        return STATUS_USAGE;
    }
    autoclose_api struct api api = API_UNOPENED;
    int r = api_open(&api, err);
    if (r < 0)
        return r;
    return source.sandbox[0] ? copy_out(&api, source.sandbox, source.path, target.path, err)
                             : copy_in(&api, target.sandbox, source.path, target.path, err);
}

const struct verb VERB_SANDBOX_CP = {
    .group = "sandbox",
    .name = "cp",
    .summary = "Copy a file or tree into or out of a sandbox",
    .usage = "SOURCE TARGET",
    .help =
        "One side is ID:PATH; a relative PATH starts at the user's home. If the target is a directory, the\n"
        "copy goes into it, and SOURCE/. copies only the contents. Permissions, times and links are kept.\n"
        "Links within a tree are never followed.\n"
        "\n"
        "Examples:\n"
        "  berm sandbox cp data.csv \"$id\":\n"
        "  berm sandbox cp \"$id\":/home/user/results ./results\n",
    .syntax = {.operands_min = 2, .operands_max = 2, .operands = "a source and a target"},
    .run = copy,
};
