/* Built twice. Every shared library delays each `berm run`, so berm loads only Jansson, and hands what needs
 * YAML, seccomp or TLS over to berm-full. */
#include <fcntl.h>
#include <signal.h>

#include "base/paths.h"
#include "cli/api.h"
#include "cli/outcome.h"
#include "cli/print.h"
#include "cli/verb.h"
#include "http/client_tls.h"

static const struct verb *const VERBS[] = {
    &VERB_RUN,
    &VERB_SERVE,
    &VERB_ENV,
    &VERB_SANDBOX_CREATE,
    &VERB_SANDBOX_LS,
    &VERB_SANDBOX_INFO,
    &VERB_SANDBOX_EXEC,
    &VERB_SANDBOX_SHELL,
    &VERB_SANDBOX_CP,
    &VERB_SANDBOX_LOGS,
    &VERB_SANDBOX_KILL,
    &VERB_POLICY_CHECK,
    &VERB_POLICY_EXPLAIN,
    &VERB_POLICY_DIFF,
    &VERB_POLICY_SUGGEST,
    &VERB_KEY_CREATE,
    &VERB_KEY_LS,
    &VERB_KEY_ROTATE,
    &VERB_KEY_REVOKE,
    &VERB_SECRET_SET,
    &VERB_SECRET_LS,
    &VERB_SECRET_RM,
};

/* Names that berm's interface reserves. */
static const char *const LACKING[] = {
    "sandbox pause", "sandbox resume", "sandbox snapshot", "sandbox fork", "sandbox diff", "image",
    "audit",         "usage",          "doctor",           "selftest",     "mcp",
};

static const char EXAMPLES[] =
    "\n"
    "Examples:\n"
    "  berm run -- python3 -c 'print(6 * 7)'\n"
    "  berm run --mount .:/home/user/app --workdir /home/user/app -- make test\n"
    "  id=$(berm sandbox create); berm sandbox shell \"$id\"\n"
    "\n"
    "berm uses this machine's server, and starts one if none is running. To use another, set BERM_URL\n"
    "and BERM_API_KEY. `berm --version` prints the version.\n";

struct verb_name {
    char text[128];
};

static struct verb_name join_name(const char *group, const char *name)
{
    struct verb_name joined;
    format_string(joined.text, sizeof(joined.text), "%s%s%s", group ? group : "", group ? " " : "", name);
    return joined;
}

static bool in_group(const struct verb *verb, const char *group)
{
    return verb->group && group ? string_equal(verb->group, group) : verb->group == group;
}

static bool is_group(const char *word)
{
    for (size_t i = 0; i < COUNT_OF(VERBS); i++)
        if (in_group(VERBS[i], word))
            return true;
    return false;
}

static int show(const struct buffer *text, int status)
{
    return text->failed ||
                   write_patiently(status == 0 ? STDOUT_FILENO : STDERR_FILENO, text->data, text->length) < 0
               ? EXIT_FAILURE
               : status;
}

static int show_verbs(const char *group, int status)
{
    autofree_buffer struct buffer text = {0};
    if (!group)
        buffer_append_string(&text, "berm runs untrusted code in a sandbox, within a policy's limits.\n\n");
    buffer_printf(&text, "Usage: berm %s [OPTIONS]\n\n", join_name(group, "VERB").text);
    for (size_t i = 0; i < COUNT_OF(VERBS); i++)
        if (!group || in_group(VERBS[i], group))
            buffer_printf(&text, "  %-16s%s\n", join_name(VERBS[i]->group, VERBS[i]->name).text,
                          VERBS[i]->summary);
    buffer_printf(&text, "\n`berm %s --help` gives a verb's options and examples.\n%s",
                  join_name(group, "VERB").text, group ? "" : EXAMPLES);
    return show(&text, status);
}

static int show_help(const struct verb *verb)
{
    autofree_buffer struct buffer text = {0};
    buffer_printf(&text, "Usage: berm %s %s\n\n%s.\n\n%s", join_name(verb->group, verb->name).text,
                  verb->usage, verb->summary, verb->help);
    return show(&text, 0);
}

static int report_usage(const struct verb *verb, const struct options *options, const struct error *mistake)
{
    struct error err;
    error_set(&err, "%s (see `berm %s --help`)",
              verb->discreet_usage ? verb->discreet_usage : mistake->message,
              join_name(verb->group, verb->name).text);
    if (!verb->runs_command) {
        complain("%s", err.message);
        return STATUS_USAGE;
    }
    struct outcome outcome = outcome_begin(option_given(options, OPTION_JSON));
    outcome_set_failure(&outcome, "usage", err.message, NULL);
    return outcome_finish(&outcome);
}

/* Returns only on failure. */
static int hand_over(char **argv, struct error *err)
{
    char program[PATH_MAX];
    int r = sibling_program("berm-full", program, err);
    if (r < 0)
        return r;
    (void)execv(program, argv);
    return fail_errno(err, "run %s", program);
}

static bool needs_tls(void)
{
    const char *url = getenv("BERM_URL");
    return url && after_prefix(url, "https://");
}

static int run_verb(const struct verb *verb, int argc, char **argv, bool help)
{
    struct error err;
    struct options options;
    int status = options_parse(&verb->syntax, argc, argv, &options, &err);
    if (help || option_given(&options, OPTION_HELP)) {
        status = show_help(verb);
    } else if (status < 0) {
        status = report_usage(verb, &options, &err);
    } else if ((status = verb->run(&options, &err)) < 0) {
        complain("%s", err.message);
        status = verb->answers_by_status ? STATUS_USAGE : EXIT_FAILURE;
    }
    if (status != 0 && verb->after_failure)
        verb->after_failure();
    options_free(&options);
    return status;
}

static int refuse_verb(const char *group, const char *word)
{
    struct verb_name name = join_name(group, word);
    for (size_t i = 0; i < COUNT_OF(LACKING); i++) {
        if (string_equal(LACKING[i], name.text)) {
            complain("this version (" BERM_VERSION ") lacks `berm %s`", name.text);
            return EXIT_FAILURE;
        }
    }
    complain("there is no `berm %s` (see `berm %s`)", name.text, join_name(group, "--help").text);
    return STATUS_USAGE;
}

/* Otherwise a socket could take a closed stream's number, and get the command's output. */
static bool fill_standard_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        if (fcntl(fd, F_GETFD) < 0 && open("/dev/null", O_RDWR) != fd)
            return false;
    return true;
}

int main(int argc, char **argv)
{
    /* An inherited SIG_IGN would hide how the launcher exited. */
    if (!fill_standard_streams() || signal(SIGCHLD, SIG_DFL) == SIG_ERR)
        return STATUS_BERM_FAILED;
#ifdef BERM_FULL
    api_start_tls = http_client_start_tls;
#endif
    struct error err;
    if (argc > 1 && string_equal(argv[1], "--version"))
        return print_line("berm " BERM_VERSION, &err) < 0;

    int next = 1;
    bool help = next < argc && string_equal(argv[next], "help");
    next += help;
    const char *group = next < argc && is_group(argv[next]) ? argv[next++] : NULL;
    if (next >= argc)
        return show_verbs(group, help ? 0 : STATUS_USAGE);
    if (string_equal(argv[next], "--help") || string_equal(argv[next], "-h"))
        return show_verbs(group, 0);

    for (size_t i = 0; i < COUNT_OF(VERBS); i++) {
        const struct verb *verb = VERBS[i];
        if (!in_group(verb, group) || !string_equal(verb->name, argv[next]))
            continue;
        /* Where only TLS is missing, the verb reports that in its own way. */
        if ((!verb->run || (needs_tls() && !api_start_tls)) && hand_over(argv, &err) < 0 && !verb->run) {
            complain("%s", err.message);
            return STATUS_USAGE;
        }
        return run_verb(verb, argc - next, argv + next, help);
    }
    return refuse_verb(group, argv[next]);
}
