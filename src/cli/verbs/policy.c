#include "cli/verbs/policy.h"

#ifdef BERM_FULL
#define IN_FULL_PROGRAM(function) function
#else
#define IN_FULL_PROGRAM(function) NULL
#endif

const struct verb VERB_POLICY_CHECK = {
    .group = "policy",
    .name = "check",
    .summary = "Find mistakes in policies, and show what each amounts to",
    .usage = "[NAME|FILE...] [--json]",
    .help = "With no argument it checks berm.yaml and every policy in $BERM_CONFIG (default: /etc/berm). An\n"
            "argument is a file if it has a slash or ends in .yaml or .yml. No server is needed.\n"
            "\n"
            "Examples:\n"
            "  berm policy check\n"
            "  berm policy check default ./ci.yaml\n",
    .syntax = {.options = OPTION_JSON, .operands_max = SIZE_MAX},
    .run = IN_FULL_PROGRAM(policy_check),
};

const struct verb VERB_POLICY_EXPLAIN = {
    .group = "policy",
    .name = "explain",
    .summary = "Say which egress rule decides a request",
    .usage = "NAME|FILE METHOD URL [--json]",
    .help =
        "Nothing is looked up or sent. The exit status is 0 if the request is allowed, 1 if it is denied,\n"
        "and 2 on a mistake.\n"
        "\n"
        "Example:\n"
        "  berm policy explain default POST https://api.example.com/v1/items\n",
    .syntax = {.options = OPTION_JSON,
               .operands_min = 3,
               .operands_max = 3,
               .operands = "a policy, a method and a URL"},
    .run = IN_FULL_PROGRAM(policy_explain),
    .answers_by_status = true,
};

const struct verb VERB_POLICY_DIFF = {
    .group = "policy",
    .name = "diff",
    .summary = "List each right that a change of policy gains or loses",
    .usage = "OLD NEW [--json]",
    .help =
        "Each is a policy's name or a file. The exit status is 1 if anything widens, 0 if nothing does, and\n"
        "2 on a mistake.\n"
        "\n"
        "Examples:\n"
        "  berm policy diff default ./proposed.yaml\n"
        "  berm policy diff <(git show main:policies/ci.yaml) policies/ci.yaml\n",
    .syntax = {.options = OPTION_JSON,
               .operands_min = 2,
               .operands_max = 2,
               .operands = "two policies, the old one first"},
    .run = IN_FULL_PROGRAM(policy_diff),
    .answers_by_status = true,
};

const struct verb VERB_POLICY_SUGGEST = {
    .group = "policy",
    .name = "suggest",
    .summary = "Print a patch that would allow a sandbox's denials, or package downloads",
    .usage = "ID|--registries [--policy NAME]",
    .help =
        "The patch goes to standard output, and what to run next to standard error. It is never applied.\n"
        "\n"
        "Options:\n"
        "  --registries   allow downloads from where this machine's pip, npm and apt fetch\n"
        "  --policy NAME  the policy to patch (default: the sandbox's, or default)\n"
        "\n"
        "Examples:\n"
        "  berm policy suggest \"$id\" > proposed.patch\n"
        "  berm policy suggest --registries | sudo patch /etc/berm/policies/default.yaml\n",
    .syntax = {.options = OPTION_REGISTRIES | OPTION_POLICY, .operands_max = 1},
    .run = IN_FULL_PROGRAM(policy_suggest),
};
