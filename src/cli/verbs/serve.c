#include "cli/launch.h"
#include "cli/verb.h"

static int serve(const struct options *options, struct error *err)
{
    return launch_in_foreground(options->listen, err);
}

const struct verb VERB_SERVE = {
    .name = "serve",
    .summary = "Run the server in the foreground, for SDKs and other machines",
    .usage = "[--listen ADDRESS]",
    .help = "Options:\n"
            "  --listen ADDRESS  where to accept HTTP(S) (default: as in berm.yaml, or 127.0.0.1:7411)\n"
            "\n"
            "Every request there needs a key: see `berm env` and `berm key create`.\n"
            "\n"
            "Examples:\n"
            "  berm serve\n"
            "  berm serve --listen '[::1]:8000'\n",
    .syntax = {.options = OPTION_LISTEN},
    .run = serve,
};
