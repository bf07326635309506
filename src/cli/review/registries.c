#include "cli/review/registries.h"

#include "base/paths.h"
#include "cli/print.h"
#include "cli/review/ask.h"
#include "cli/review/sources.h"
#include "gateway/resolver.h"
#include "policy/files.h"

enum {
    QUESTION_WORDS_MAX = 16
};

struct survey {
    struct proposal *proposal;
    const char *policy;
    struct settings settings;
    struct event_base *loop;
    struct resolver *resolver;
    struct event *wake;

    /* Of the tool at hand. */
    const struct package_tool *tool;
    json_t *variables;
    bool has_source;
};

static void on_lookup_done(evutil_socket_t fd, short events, void *context)
{
}

/* As the gateway will, since berm.yaml may give it other name servers than the machine's. */
static struct lookup look_up(struct survey *survey, const struct host *host)
{
    struct lookup lookup = {0};
    if (survey->settings.upstream.proxy_resolves)
        return lookup;
    lookup_start(survey->resolver, &lookup, host, survey->wake);
    while (!lookup.done && event_base_loop(survey->loop, EVLOOP_ONCE) == 0)
        continue;
    if (lookup.done && !lookup.failure)
        return lookup;
    lookup_cancel(&lookup);
    proposal_note(survey->proposal,
                  "%s could not be looked up; if it is not public, its rule needs `addresses`", host->text);
    return (struct lookup){0};
}

/* pip takes several values, with spaces between them. */
static void add_variable(struct survey *survey, const char *name, const char *value)
{
    const char *earlier = json_string_member(survey->variables, name);
    json_t *values = json_sprintf("%s%s%s", earlier ? earlier : "", earlier ? " " : "", value);
    survey->proposal->failed |= json_object_set_new(survey->variables, name, values) < 0;
}

static bool is_loopback(const struct host *host)
{
    return string_equal(host->text, "localhost") ||
           (host->is_address && (after_prefix(host->text, "127.") || string_equal(host->text, "::1")));
}

static void take_source(struct survey *survey, const struct source *source)
{
    const struct web_address *address = &source->address;
    const struct host *host = &address->destination.host;
    const char *tool = survey->tool->name;
    if (is_loopback(host)) {
        proposal_note(survey->proposal,
                      "left out %s's source at %s, which in a sandbox is the sandbox itself; give it a name",
                      tool, host->text);
        return;
    }
    struct lookup lookup = look_up(survey, host);
    proposal_grant(survey->proposal, &(struct wish){.destination = address->destination,
                                                    .method = "GET",
                                                    .path = address->path,
                                                    .downloads = true,
                                                    .addresses = lookup.addresses,
                                                    .address_count = lookup.count});
    survey->has_source = true;

    autofree_buffer struct buffer shown = {0};
    if (append_web_address(&shown, address) || address->had_user || address->had_query)
        proposal_note(survey->proposal,
                      "%s seems to sign in to %s. That is left out: store it with `berm secret set`, and add "
                      "`secrets` to the rule",
                      tool, host->text);
    if (source->variable[0])
        add_variable(survey, source->variable, buffer_string(&shown));
    if (after_prefix(source->variable, "PIP_") && !address->tls)
        add_variable(survey, "PIP_TRUSTED_HOST", host->text);
}

static bool ask_sandbox(const struct survey *survey, struct buffer *answer)
{
    struct error err;
    char berm[PATH_MAX];
    const char *argv[QUESTION_WORDS_MAX] = {berm, "run", "--policy", survey->policy, "--"};
    size_t count = 0;
    while (argv[count])
        count++;
    for (const char *const *word = survey->tool->question; *word && count < QUESTION_WORDS_MAX - 1; word++)
        argv[count++] = *word;
    buffer_truncate(answer, 0);
    return sibling_program("berm", berm, &err) >= 0 && ask_program(argv, answer);
}

static void append_command(const struct survey *survey, struct buffer *commands)
{
    buffer_append_string(commands, "  berm run");
    if (!string_equal(survey->policy, "default"))
        buffer_printf(commands, " --policy %s", survey->policy);
    const char *name;
    json_t *value;
    json_object_foreach (survey->variables, name, value) {
        buffer_printf(commands, " -e %s=", name);
        append_shell_word(commands, json_string_value(value));
    }
    buffer_printf(commands, " -- %s\n", survey->tool->example);
}

static void survey_tool(struct survey *survey, const struct package_tool *tool, struct buffer *commands)
{
    autofree_buffer struct buffer answer = {0};
    autojson json_t *variables = json_object();
    survey->tool = tool;
    survey->has_source = false;
    if (!ask_program(tool->question, &answer)) {
        bool answered = ask_sandbox(survey, &answer);
        proposal_note(survey->proposal, "this machine has no working %s, %s", tool->name,
                      answered ? "so the base image's was asked"
                               : "and no sandbox could be asked in its place");
        if (!answered)
            return;
    }
    survey->variables = variables;
    for (char *rest = (char *)answer.data, *line; (line = strsep(&rest, "\n"));) {
        struct source source;
        int r = tool->read_line(line, &source);
        if (r > 0)
            take_source(survey, &source);
        else if (r < 0)
            proposal_note(survey->proposal, "left out a source of %s's that is not an http or https address",
                          tool->name);
    }
    if (survey->has_source)
        append_command(survey, commands);
    survey->variables = NULL;
}

static bool machine_has_proxy(void)
{
    static const char *const names[] = {"https_proxy", "HTTPS_PROXY", "http_proxy", "PIP_PROXY"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        const char *value = getenv(names[i]);
        if (value && *value)
            return true;
    }
    return false;
}

static int run_survey(struct survey *survey, struct buffer *commands, struct error *err)
{
    survey->loop = event_base_new();
    survey->wake = survey->loop ? evtimer_new(survey->loop, on_lookup_done, NULL) : NULL;
    int r =
        survey->wake ? settings_load(&survey->settings, err) : fail(err, -ENOMEM, "prepare to look names up");
    if (r < 0 || (r = resolver_new(survey->loop, &survey->settings.upstream, &survey->resolver, err)) < 0)
        return r;
    for (size_t i = 0; i < PACKAGE_TOOL_COUNT; i++)
        survey_tool(survey, &PACKAGE_TOOLS[i], commands);
    if (machine_has_proxy() && survey->settings.upstream.proxy.port == 0)
        proposal_note(
            survey->proposal,
            "this shell has a proxy, which berm uses only if berm.yaml names it under upstream.proxy");
    return 0;
}

int proposal_grant_registries(struct proposal *proposal, const char *policy, struct buffer *commands,
                              struct error *err)
{
    struct survey survey = {.proposal = proposal, .policy = policy};
    int r = run_survey(&survey, commands, err);
    if (survey.resolver)
        resolver_free(survey.resolver);
    if (survey.wake)
        event_free(survey.wake);
    if (survey.loop)
        event_base_free(survey.loop);
    return r;
}
