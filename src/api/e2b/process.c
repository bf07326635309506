/* envd's process service, but for input. */
#include <ctype.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/param.h>

#include "api/base64.h"
#include "api/e2b/connect.h"
#include "api/e2b/e2b.h"
#include "api/fields.h"

enum {
    /* The client gives up at its timeout. Acting a little sooner lets the command be dead, and the reason
     * delivered, by then. */
    TIMEOUT_LEAD_MS = 100,
    TIMEOUT_LEAD_FRACTION = 10,
};

int envd_read_selector(const json_t *message, struct selector *ret_selector, struct error *err)
{
    json_t *process = NULL;
    struct selector selector = {0};
    int r = field_object(message, "process", &process, err);
    if (r < 0 || (r = field_integer(process, "pid", 0, UINT32_MAX, &selector.pid, err)) < 0 ||
        (r = field_string(process, "tag", &selector.tag, err)) < 0)
        return r;
    if (!selector.pid && !selector.tag)
        return json_object_get(process, "pid") ? refuse(err, -ESRCH, "process with pid 0 not found")
                                               : refuse(err, -EINVAL, "'process' must have a pid or a tag");
    *ret_selector = selector;
    return 0;
}

static int send_keepalive(struct call *call, struct error *err)
{
    return connect_send(call, json_pack("{s{s{}}}", "event", "keepalive"), err);
}

static int on_started(struct call *call, uint32_t pid, uint64_t offset, struct error *err)
{
    int r = connect_send(call, json_pack("{s{s{sI}}}", "event", "start", "pid", (json_int_t)pid), err);
    return r < 0 ? r : connect_keep_alive(call, send_keepalive, err);
}

/* Written by hand, as this is every byte of output, and base64 needs no escapes. */
static int on_output(struct call *call, enum command_item stream, const uint8_t *data, size_t size,
                     struct error *err)
{
    autofree_buffer struct buffer message = {0};
    buffer_printf(&message, "{\"event\":{\"data\":{\"%s\":\"",
                  stream == ITEM_STDOUT   ? "stdout"
                  : stream == ITEM_STDERR ? "stderr"
                                          : "pty");
    base64_encode(&message, data, size);
    buffer_append_string(&message, "\"}}}");
    return message.failed ? fail(err, -ENOMEM, "pass on output")
                          : connect_send_text(call, buffer_string(&message), message.length, err);
}

/* The protocol has no event for a gap, and the output on either side must not pass for the whole. */
static int on_gap(struct call *call, uint64_t size, struct error *err)
{
    char note[64];
    format_string(note, sizeof(note), "\n[berm: %" PRIu64 " bytes dropped]\n", size);
    return on_output(call, ITEM_STDERR, (const uint8_t *)note, strlen(note), err);
}

static int on_ended(struct call *call, const struct command_outcome *outcome, struct error *err)
{
    if (!outcome)
        return malformed_answer(err);
    if (outcome->timed_out)
        return connect_end_stream(call, "deadline_exceeded", outcome->reason.message, err);

    char status[64];
    const char *signal_name = sigdescr_np(outcome->signal);
    if (!outcome->signal)
        format_string(status, sizeof(status), "exit status %d", outcome->exit_code);
    else if (signal_name)
        format_string(status, sizeof(status), "signal: %c%s", tolower((unsigned char)signal_name[0]),
                      signal_name + 1);
    else
        format_string(status, sizeof(status), "signal: %d", outcome->signal);

    autojson json_t *denials = NULL;
    int r = outcome->exit_code != 0 ? command_stream_denials(call, &denials, err) : 0;
    if (r < 0)
        return r;
    const char *error =
        outcome->reason.code[0] ? outcome->reason.message : denial_message(json_array_get(denials, 0));
    if (!error && outcome->exit_code != 0)
        error = status;
    r = connect_send(call,
                     json_pack("{s{s{si sb ss ss*}}}", "event", "end", "exitCode", outcome->exit_code,
                               "exited", !outcome->signal, "status", status, "error", error),
                     err);
    return r < 0 ? r : connect_end_stream(call, NULL, NULL, err);
}

static const struct command_view VIEW = {on_started, on_output, on_gap, on_ended};

int envd_start(struct call *call, struct error *err)
{
    char user[NAME_SIZE];
    struct command_request request = {.user = user, .cwd = "", .tag = ""};
    json_t *process = NULL, *pty = NULL, *size = NULL;
    bool with_stdin = true;
    int r = connect_user(call, user, err);
    if (r < 0 || (r = connect_timeout(call, &request.timeout_ms, err)) < 0 ||
        (r = field_object(call->body, "process", &process, err)) < 0 ||
        (r = field_string(process, "cmd", &request.program, err)) < 0 ||
        (r = field_string(process, "cwd", &request.cwd, err)) < 0 ||
        (r = field_string(call->body, "tag", &request.tag, err)) < 0 ||
        (r = field_bool(call->body, "stdin", &with_stdin, err)) < 0 ||
        (r = field_object(call->body, "pty", &pty, err)) < 0 ||
        (r = field_object(pty, "size", &size, err)) < 0 ||
        (r = read_terminal_size(size, &request.columns, &request.rows, err)) < 0)
        return r;
    if (!request.program)
        return refuse(err, -EINVAL, "'process' must have a cmd");

    request.arguments = json_object_get(process, "args");
    request.variables = json_object_get(process, "envs");
    request.flags = (with_stdin ? COMMAND_STDIN : 0) | (pty ? COMMAND_TERMINAL : 0);
    request.timeout_lead_ms = MIN(TIMEOUT_LEAD_MS, request.timeout_ms / TIMEOUT_LEAD_FRACTION);
    return command_stream_start(call, &request, &VIEW, err);
}

int envd_connect(struct call *call, struct error *err)
{
    struct selector selector;
    int64_t timeout_ms;
    int r = envd_read_selector(call->body, &selector, err);
    if (r < 0 || (r = connect_timeout(call, &timeout_ms, err)) < 0 ||
        (timeout_ms && (r = call_set_deadline(call, timeout_ms, err)) < 0))
        return r;
    return command_stream_attach(call, &selector, 0, OFFSET_UNREAD, &VIEW, err);
}

#define PROCESSES "{\"processes\":["

static int on_process(struct call *call, struct reader *item, struct error *err)
{
    uint32_t pid = get_u32(item);
    const char *tag = get_string(item);
    const char *cwd = get_string(item);
    struct reader argv = get_list(item);
    struct reader variables = get_list(item);
    const char *program = list_next(&argv);
    if (item->failed || !program)
        return malformed_answer(err);

    autojson json_t *arguments = json_array();
    autojson json_t *envs = json_object();
    for (const char *argument; (argument = list_next(&argv));)
        if (json_array_append_new(arguments, json_lossy_string(argument)) < 0)
            return fail(err, -ENOMEM, "list the commands");
    for (const char *variable; (variable = list_next(&variables));) {
        const char *equals = strchr(variable, '=');
        if (!equals || json_object_setn_new(envs, variable, (size_t)(equals - variable),
                                            json_lossy_string(equals + 1)) < 0)
            return malformed_answer(err);
    }
    return call_add_element(call, PROCESSES,
                            json_pack("{sI so* s{so sO sO so*}}", "pid", (json_int_t)pid, "tag",
                                      *tag ? json_lossy_string(tag) : NULL, "config", "cmd",
                                      json_lossy_string(program), "args", arguments, "envs", envs, "cwd",
                                      *cwd ? json_lossy_string(cwd) : NULL),
                            err);
}

static int on_listed(struct call *call, struct reader *result, struct error *err)
{
    return call_end_array(call, PROCESSES, "]}", err);
}

int envd_list(struct call *call, struct error *err)
{
    return call_ask_agent(call, AGENT_LIST_COMMANDS, &(struct buffer){0}, on_process, on_listed, err);
}

int envd_send_signal(struct call *call, struct error *err)
{
    struct selector selector;
    int r = envd_read_selector(call->body, &selector, err);
    if (r < 0)
        return r;
    /* Protobuf's JSON gives an enum by name or by number, and these have the signals' numbers. */
    const char *name = json_string_member(call->body, "signal");
    json_int_t number = json_integer_value(json_object_get(call->body, "signal"));
    if (name)
        number = string_equal(name, "SIGNAL_SIGKILL")   ? SIGKILL
                 : string_equal(name, "SIGNAL_SIGTERM") ? SIGTERM
                                                        : 0;
    if (number != SIGKILL && number != SIGTERM)
        return refuse(err, -EINVAL, "'signal' must be SIGNAL_SIGKILL or SIGNAL_SIGTERM");
    return command_signal(call, &selector, number, connect_answer_empty, err);
}

int envd_update(struct call *call, struct error *err)
{
    struct selector selector;
    json_t *pty = NULL, *size = NULL;
    int r = envd_read_selector(call->body, &selector, err);
    if (r < 0 || (r = field_object(call->body, "pty", &pty, err)) < 0 ||
        (r = field_object(pty, "size", &size, err)) < 0)
        return r;
    return size ? command_resize(call, &selector, size, connect_answer_empty, err)
                : connect_answer_empty(call, NULL, err);
}
