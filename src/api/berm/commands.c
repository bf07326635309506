/* Commands in berm's API, whose stream carries output as raw bytes. */
#include <endian.h>
#include <signal.h>

#include "api/berm/berm.h"
#include "api/command_stream.h"
#include "api/fields.h"
#include "api/transfer.h"

/* Kinds 1 to 3 are those of enum command_item. */
enum frame_kind {
    KIND_START = 16,
    KIND_GAP = 17,
    KIND_KEEPALIVE = 18,
    KIND_END = 19,
    KIND_ERROR = 20,
};

enum {
    KEEPALIVE_MS = 5000
};

static const char *const SIZE_FIELDS[] = {"cols", "rows", NULL};

static void write_frame(struct call *call, uint8_t kind, const void *payload, size_t size)
{
    uint32_t length = htobe32((uint32_t)size);
    uint8_t header[1 + sizeof(length)] = {kind};
    memcpy(header + 1, &length, sizeof(length));
    http_reply_write(call->exchange, header, sizeof(header));
    if (size > 0)
        http_reply_write(call->exchange, payload, size);
}

/* Takes `value`. */
static int write_json_frame(struct call *call, enum frame_kind kind, json_t *value, struct error *err)
{
    autofree_buffer struct buffer text = {0};
    append_json(&text, value);
    json_decref(value);
    if (text.failed)
        return fail(err, -ENOMEM, "compose a frame");
    write_frame(call, (uint8_t)kind, text.data, text.length);
    if (kind == KIND_END || kind == KIND_ERROR)
        call_end_stream(call);
    return 0;
}

static int write_end(struct call *call, int exit_code, int signal, const struct reason *reason,
                     struct error *err)
{
    json_t *denials;
    int r = command_stream_denials(call, &denials, err);
    if (r < 0)
        return r;
    return write_json_frame(call, KIND_END,
                            json_pack("{so so so so}", "exit_code",
                                      exit_code >= 0 ? json_integer(exit_code) : json_null(), "signal",
                                      signal ? json_integer(signal) : json_null(), "reason",
                                      reason_to_json(reason), "denials", denials),
                            err);
}

int berm_stream_fail(struct call *call, json_t *failure, struct error *err)
{
    return write_json_frame(call, KIND_ERROR, failure, err);
}

static int on_reports_heard(struct call *call, int code, const char *message, json_t *result,
                            struct error *err)
{
    return write_end(call, -1, 0, &call->reason, err);
}

int berm_stream_end_with_sandbox(struct call *call, struct error *err)
{
    if (!gateway_may_have_reports(&call->api->registry.gateway))
        return write_end(call, -1, 0, &call->reason, err);
    call_ping_gateway(call, GATEWAY_REPORTS_PATIENCE_MS, on_reports_heard);
    return 0;
}

static int write_keepalive(struct call *call, struct error *err)
{
    write_frame(call, KIND_KEEPALIVE, NULL, 0);
    return 0;
}

static int on_started(struct call *call, uint32_t pid, uint64_t offset, struct error *err)
{
    call->dialect = DIALECT_BERM_STREAM;
    http_reply_begin(call->exchange, 200, "application/vnd.berm.stream", -1);
    int r = write_json_frame(call, KIND_START,
                             json_pack("{sI sI}", "pid", (json_int_t)pid, "offset", (json_int_t)offset), err);
    return r < 0 ? r : call_keep_alive(call, KEEPALIVE_MS, write_keepalive, err);
}

static int on_output(struct call *call, enum command_item stream, const uint8_t *data, size_t size,
                     struct error *err)
{
    write_frame(call, (uint8_t)stream, data, size);
    return 0;
}

static int on_gap(struct call *call, uint64_t size, struct error *err)
{
    return write_json_frame(call, KIND_GAP, json_pack("{sI}", "dropped", (json_int_t)size), err);
}

static int on_ended(struct call *call, const struct command_outcome *outcome, struct error *err)
{
    if (outcome)
        return write_end(call, outcome->exit_code, outcome->signal, &outcome->reason, err);
    call_end_stream(call);
    return 0;
}

static const struct command_view VIEW = {on_started, on_output, on_gap, on_ended};

int berm_start_command(struct call *call, struct error *err)
{
    static const char *const known[] = {"argv",  "env",      "cwd",        "user",
                                        "stdin", "terminal", "timeout_ms", NULL};
    json_t *body = call->body;
    struct command_request request = {.user = "",
                                      .cwd = "",
                                      .tag = "",
                                      .arguments = json_object_get(body, "argv"),
                                      .variables = json_object_get(body, "env")};
    bool with_stdin = false;
    json_t *terminal = NULL;
    int r = refuse_unknown_fields(body, known, err);
    if (r < 0 || (r = field_string(body, "cwd", &request.cwd, err)) < 0 ||
        (r = field_string(body, "user", &request.user, err)) < 0 ||
        (r = field_bool(body, "stdin", &with_stdin, err)) < 0 ||
        (r = field_object(body, "terminal", &terminal, err)) < 0 ||
        (r = refuse_unknown_fields(terminal, SIZE_FIELDS, err)) < 0 ||
        (r = read_terminal_size(terminal, &request.columns, &request.rows, err)) < 0 ||
        (r = field_integer(body, "timeout_ms", 1, TIMEOUT_MS_MAX, &request.timeout_ms, err)) < 0)
        return r;
    request.flags = COMMAND_PATIENT | (with_stdin ? COMMAND_STDIN : 0) | (terminal ? COMMAND_TERMINAL : 0);
    return command_stream_start(call, &request, &VIEW, err);
}

static int read_pid(const struct call *call, struct selector *ret_selector, struct error *err)
{
    uint64_t pid;
    if (parse_unsigned(call->parameters[1], INT32_MAX, &pid) < 0 || pid == 0)
        return refuse(err, -EINVAL, "'%.50s' is not a pid", call->parameters[1]);
    *ret_selector = (struct selector){.pid = (int64_t)pid};
    return 0;
}

int berm_read_command(struct call *call, struct error *err)
{
    struct selector selector;
    int64_t offset = 0;
    bool follow = false;
    int r = read_pid(call, &selector, err);
    if (r < 0 || (r = field_integer(call->query, "offset", 0, INT64_MAX, &offset, err)) < 0 ||
        (r = query_flag(call, "follow", &follow, err)) < 0)
        return r;
    return command_stream_attach(call, &selector, follow ? COMMAND_PATIENT : COMMAND_NO_FOLLOW,
                                 (uint64_t)offset, &VIEW, err);
}

int berm_send_input(struct call *call, struct error *err)
{
    struct selector selector;
    bool close_afterwards = false;
    int r = read_pid(call, &selector, err);
    if (r < 0 || (r = query_flag(call, "close", &close_afterwards, err)) < 0 ||
        (r = command_open_input(call, &selector, close_afterwards, answer_with_no_content, err)) < 0)
        return r;
    http_allow_pauses(call->exchange);
    return forward_body(call, err);
}

int berm_signal_command(struct call *call, struct error *err)
{
    static const char *const known[] = {"signal", NULL};
    struct selector selector;
    int64_t signal = 0;
    int r = read_pid(call, &selector, err);
    if (r < 0 || (r = refuse_unknown_fields(call->body, known, err)) < 0 ||
        (r = field_integer(call->body, "signal", 1, NSIG - 1, &signal, err)) < 0)
        return r;
    if (!signal)
        return refuse(err, -EINVAL, "'signal' is missing");
    return command_signal(call, &selector, signal, answer_with_no_content, err);
}

int berm_resize_terminal(struct call *call, struct error *err)
{
    struct selector selector;
    int r = read_pid(call, &selector, err);
    if (r < 0 || (r = refuse_unknown_fields(call->body, SIZE_FIELDS, err)) < 0)
        return r;
    return command_resize(call, &selector, call->body, answer_with_no_content, err);
}
