#include "cli/command.h"
#include "cli/verb.h"

static int shell(const struct options *options, struct error *err)
{
    const char *words[] = {"bash", "-l"};
    struct options with_shell = *options;
    with_shell.given |= OPTION_TERMINAL;
    with_shell.command = (struct words){words, COUNT_OF(words)};
    return command_run_in_existing(&with_shell);
}

const struct verb VERB_SANDBOX_SHELL = {
    .group = "sandbox",
    .name = "shell",
    .summary = "Open a login shell in a sandbox, on a terminal",
    .usage = "ID [OPTIONS]",
    .help = "Options:\n"
            "  -e, --env K=V  set a variable. Repeatable\n"
            "  --user USER    whose shell it is (default: the image's user)\n"
            "  --workdir DIR  where it starts\n"
            "\n"
            "Example:\n"
            "  berm sandbox shell \"$id\" --user root\n",
    .syntax = {.options = OPTION_ENV | OPTION_USER | OPTION_WORKDIR, SANDBOX_OPERAND, .operands_max = 1},
    .run = shell,
    .runs_command = true,
};
