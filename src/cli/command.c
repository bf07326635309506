#include "cli/command.h"

#include <signal.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "cli/relay.h"
#include "cli/stream.h"
#include "cli/terminal.h"

struct running {
    const struct api *api;
    const char *sandbox;
    const json_t *request;
    struct outcome *outcome;
};

static bool input_is_null_device(void)
{
    struct stat input;
    return fstat(STDIN_FILENO, &input) == 0 && S_ISCHR(input.st_mode) && input.st_rdev == makedev(1, 3);
}

static int add_variables(json_t *variables, const struct options *options, struct error *err)
{
    /* Not the user's own TERM, which the image may not know. */
    int r =
        set_text(variables, "TERM", option_given(options, OPTION_TERMINAL) ? "xterm-256color" : NULL, err);
    for (size_t i = 0; i < options->variables.count && r >= 0; i++) {
        const char *variable = options->variables.items[i];
        size_t name_length = strcspn(variable, "=");
        autofree char *name = strndup(variable, name_length);
        r = name ? set_text(variables, name, variable + name_length + 1, err) : fail(err, -ENOMEM, "read -e");
    }
    return r;
}

int command_describe(const struct options *options, json_t **ret_request, struct error *err)
{
    /* A terminal's input ends only when it is told so. */
    bool terminal = option_given(options, OPTION_TERMINAL);
    autojson json_t *request =
        json_pack("{s[] s{} sb}", "argv", "env", "stdin", terminal || !input_is_null_device());
    if (!request || (terminal && json_object_set_new(request, "terminal", terminal_size()) < 0))
        return fail(err, -ENOMEM, "describe the command");
    for (size_t i = 0; i < options->command.count; i++)
        if (json_array_append_new(json_object_get(request, "argv"), json_string(options->command.items[i])) <
            0)
            return refuse(err, -EINVAL, "word %zu of the command must be valid UTF-8", i + 1);

    int r = add_variables(json_object_get(request, "env"), options, err);
    if (r >= 0)
        r = set_text(request, "user", options->user, err);
    if (r >= 0)
        *ret_request = move_pointer(request);
    return r;
}

static int on_start(void *context, json_int_t pid, struct error *err)
{
    struct running *running = context;
    if (json_object_get(running->request, "terminal"))
        terminal_make_raw();
    struct api_path path = api_path("/sandboxes/%s/commands/%lld", running->sandbox, (long long)pid);
    return relay_start(running->api, path.text, json_is_true(json_object_get(running->request, "stdin")),
                       err);
}

static int pass_output(void *context, int fd, const uint8_t *data, size_t size, struct error *err)
{
    int r = relay_before_write(fd, size, err);
    return r < 0 ? r : stream_pass_output(context, fd, data, size, err);
}

static int capture_output(void *context, int fd, const uint8_t *data, size_t size, struct error *err)
{
    struct outcome *outcome = ((struct running *)context)->outcome;
    capture_add(fd == STDERR_FILENO ? &outcome->stderr_capture : &outcome->stdout_capture, data, size);
    return 0;
}

static void capture_gap(void *context, json_int_t dropped)
{
    capture_skip(&((struct running *)context)->outcome->stdout_capture, (uint64_t)dropped);
}

static void follow(struct api *api, struct running *running)
{
    struct error err;
    struct outcome *outcome = running->outcome;
    autofree_stream struct stream stream = {0};
    struct stream_sink sink = {.on_output = outcome->json ? capture_output : pass_output,
                               .on_start = on_start,
                               .on_gap = outcome->json ? capture_gap : stream_report_gap,
                               .context = running};
    api->http.before_wait = relay_before_read;
    int r = stream_read(&stream, &api->http, &sink, &err);
    relay_stop();

    if (r == -EPIPE) {
        /* Our reader has left, as `head` does. The command fares as it would have in that pipe. */
        relay_signal(SIGPIPE);
        outcome->status = STATUS_SIGNAL_BASE + SIGPIPE;
    } else if (stream.failure) {
        outcome_set_failure(outcome, json_string_member(stream.failure, "error_code"), err.message,
                            json_object_get(stream.failure, "reason"));
    } else if (!stream.end) {
        outcome_set_failure(outcome, "stream_broken",
                            r < 0 ? err.message : "the command's stream ended before the command", NULL);
    } else if (relay_failure()) {
        outcome_set_failure(outcome, "stream_broken", relay_failure(), NULL);
    } else {
        outcome_set_end(outcome, stream.end);
    }
}

int command_run(struct api *api, const char *sandbox, const json_t *request, struct outcome *outcome,
                struct error *err)
{
    struct api_path path = api_path("/sandboxes/%s/commands", sandbox);
    int r = relay_prepare(json_object_get(request, "terminal") != NULL, err);
    if (r >= 0)
        r = api_send(api, &(struct api_request){.method = "POST", .path = path.text, .json = request}, err);
    if (r < 0) {
        relay_stop();
        return r;
    }
    follow(api, &(struct running){.api = api, .sandbox = sandbox, .request = request, .outcome = outcome});
    return 0;
}

static int run_in_existing(struct api *api, const struct options *options, struct outcome *outcome,
                           struct error *err)
{
    const char *id = options->operands.items[0];
    autojson json_t *request = NULL, *sandbox = NULL;
    int r = command_describe(options, &request, err);
    if (r >= 0)
        r = set_text(request, "cwd", options->workdir, err);
    if (r >= 0)
        r = set_timeout(request, options->timeout_ms, err);
    if (r >= 0)
        r = api_open(api, err);
    /* Also where a server gets started, which must not inherit the relay's ignored signals. */
    if (r >= 0)
        r = api_call(api, "GET", api_path("/sandboxes/%s", id).text, NULL, &sandbox, err);
    if (r < 0)
        return r;
    outcome_set_sandbox(outcome, sandbox);
    return command_run(api, id, request, outcome, err);
}

int command_run_in_existing(const struct options *options)
{
    struct error err;
    struct outcome outcome = outcome_begin(option_given(options, OPTION_JSON));
    autoclose_api struct api api = API_UNOPENED;
    if (run_in_existing(&api, options, &outcome, &err) < 0)
        outcome_set_failure(&outcome, api.error_code, err.message, api.reason);
    return outcome_finish(&outcome);
}
