#include "cli/command.h"
#include "cli/verb.h"

static int exec(const struct options *options, struct error *err)
{
    return command_run_in_existing(options);
}

const struct verb VERB_SANDBOX_EXEC = {
    .group = "sandbox",
    .name = "exec",
    .summary = "Run a command in a sandbox",
    .usage = "ID [OPTIONS] -- COMMAND...",
    .help = "Options:\n" COMMAND_OPTIONS_HELP
            "  --user USER         who runs the command (default: the image's user)\n"
            "  --workdir DIR       where it starts\n"
            "  --timeout TIME      kill it after 30s, 5m, 1h30m...; the sandbox stays\n"
            "\n" EXIT_STATUS_HELP "\n"
            "Examples:\n"
            "  berm sandbox exec \"$id\" -- ls -l\n"
            "  berm sandbox exec \"$id\" --user root --timeout 5s --json -- sh -c 'id; df -h /'\n",
    .syntax = {.options =
                   OPTION_ENV | OPTION_TERMINAL | OPTION_JSON | OPTION_USER | OPTION_WORKDIR | OPTION_TIMEOUT,
               SANDBOX_OPERAND,
               .operands_max = 1,
               .command = true},
    .run = exec,
    .runs_command = true,
};
