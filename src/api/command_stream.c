#include "api/command_stream.h"

#include <sys/param.h>

#include "api/fields.h"
#include "sandbox/variables.h"

enum {
    RECORDED_ARGUMENTS_SIZE = 4096,
    TAG_LENGTH_MAX = 256,
    /* A command that ends sooner has its pid recorded with its end, and is spared a write. */
    RECORDED_AS_RUNNING_S = 1,
};

struct command_stream {
    const struct call *call;
    const struct command_view *view;
    struct tracked_command command;
    int64_t first_seq; /* of the event that began this stream */
    bool started_here;
    bool announced;
    bool judged;
    bool pid_recorded;
    struct event *still_running;
    struct command_outcome outcome;
};

void put_selector(struct buffer *arguments, const struct selector *selector)
{
    put_u32(arguments, (uint32_t)selector->pid);
    put_string(arguments, selector->tag ? selector->tag : "");
}

static json_t *describe_selector(const struct selector *selector)
{
    return selector->pid ? json_pack("{sI}", "pid", (json_int_t)selector->pid)
                         : json_pack("{so}", "tag",
                                     json_lossy_bytes(selector->tag, strnlen(selector->tag, TAG_LENGTH_MAX)));
}

int read_terminal_size(const json_t *size, int64_t *ret_columns, int64_t *ret_rows, struct error *err)
{
    *ret_columns = 80;
    *ret_rows = 24;
    int r = field_integer(size, "cols", 0, UINT16_MAX, ret_columns, err);
    return r < 0 ? r : field_integer(size, "rows", 0, UINT16_MAX, ret_rows, err);
}

/* The sandbox, if the command was started here, has a pid, and is not known to have ended. */
static struct sandbox *sandbox_running_it(const struct command_stream *stream)
{
    struct sandbox *sandbox = call_sandbox(stream->call);
    bool unfinished = stream->started_here && stream->announced && !stream->judged;
    return unfinished && sandbox && sandbox->record.state == SANDBOX_RUNNING ? sandbox : NULL;
}

static void record_pid(struct command_stream *stream)
{
    struct sandbox *sandbox = sandbox_running_it(stream);
    if (!sandbox || stream->pid_recorded)
        return;
    stream->pid_recorded = true;
    const struct tracked_command *tracked = meter_find_command(&sandbox->meter, stream->command.pid);
    if (tracked && tracked->ended)
        return; /* another reader has seen its end */
    event_note(sandbox->registry->store, "command.running", NULL, sandbox->record.id,
               json_pack("{sI sI}", "pid", (json_int_t)stream->command.pid, "start_seq",
                         (json_int_t)stream->command.start_seq));
}

static void on_still_running(evutil_socket_t fd, short events, void *stream)
{
    record_pid(stream);
}

static int on_started(struct call *call, struct reader *item, struct error *err)
{
    struct command_stream *stream = call->state;
    stream->command.pid = get_u32(item);
    uint64_t offset = get_u64(item);
    if (item->failed || offset > INT64_MAX)
        return malformed_answer(err);
    stream->announced = true;
    if (stream->started_here) {
        meter_track_command(&call_sandbox(call)->meter, &stream->command);
        stream->still_running = evtimer_new(call->api->registry.loop, on_still_running, stream);
        if (!stream->still_running ||
            evtimer_add(stream->still_running, &(struct timeval){.tv_sec = RECORDED_AS_RUNNING_S}) < 0)
            return fail(err, -ENOMEM, "set a timer");
    }
    return stream->view->started(call, stream->command.pid, offset, err);
}

static int on_item(struct call *call, struct reader *item, struct error *err)
{
    const struct command_stream *stream = call->state;
    uint8_t kind = get_u8(item);
    if ((kind == ITEM_STARTED) == stream->announced)
        return malformed_answer(err);

    switch (kind) {
    case ITEM_STARTED:
        return on_started(call, item, err);
    case ITEM_STDOUT:
    case ITEM_STDERR:
    case ITEM_TERMINAL:
        return stream->view->output(call, (enum command_item)kind, item->data, item->size, err);
    case ITEM_GAP:
        return item->size < sizeof(uint64_t) ? malformed_answer(err)
                                             : stream->view->gap(call, get_u64(item) & INT64_MAX, err);
    default:
        return malformed_answer(err);
    }
}

static int on_measured(struct call *call, struct error *err)
{
    struct command_stream *stream = call->state;
    command_judge(call_sandbox(call), &stream->command, &stream->outcome);
    stream->judged = true;
    return stream->view->ended(call, &stream->outcome, err);
}

static int on_result(struct call *call, struct reader *result, struct error *err)
{
    struct command_stream *stream = call->state;
    int ended = command_outcome_read(result, &stream->outcome);
    if (ended < 0 || !stream->announced || (!ended && stream->started_here))
        return malformed_answer(err);
    if (!ended)
        return stream->view->ended(call, NULL, err);

    struct sandbox *sandbox = call_sandbox(call);
    if (!command_ask_for_evidence(sandbox))
        return on_measured(call, err);
    call_await(call, sandbox, AWAIT_EVIDENCE, on_measured);
    return 0;
}

static void release_stream(void *state)
{
    struct command_stream *stream = state;
    if (stream->still_running)
        event_free(stream->still_running);
    record_pid(stream);
    struct sandbox *sandbox = sandbox_running_it(stream);
    if (sandbox)
        command_await_ending(sandbox, &stream->command);
}

static int begin_stream(struct call *call, const struct command_view *view,
                        struct command_stream **ret_stream, struct error *err)
{
    struct sandbox *sandbox;
    int r = call_running_sandbox(call, &sandbox, err);
    if (r < 0)
        return r;
    struct command_stream *stream = call_new_state(call, sizeof(*stream), release_stream);
    if (!stream)
        return fail(err, -ENOMEM, "follow a command");
    stream->call = call;
    stream->view = view;
    stream->command = meter_command_baseline(&sandbox->meter);
    sandbox_expect_activity(sandbox);
    http_allow_pauses(call->exchange);
    *ret_stream = stream;
    return 0;
}

/* `recorded` gets as much of the arguments as the event has room for. */
static int add_argument(struct buffer *list, json_t *recorded, const char *argument, struct error *err)
{
    if (!argument)
        return refuse(err, -EINVAL, "the command's arguments must be strings");
    size_t length = strlen(argument);
    if (length > ARGUMENT_SIZE_MAX)
        return refuse(err, -E2BIG,
                      "the command is too long: one argument has %zu bytes, and the limit is %d; write it to "
                      "a file and run that",
                      length, ARGUMENT_SIZE_MAX);
    if (list->length < RECORDED_ARGUMENTS_SIZE &&
        json_array_append_new(
            recorded, json_lossy_bytes(argument, MIN(length, RECORDED_ARGUMENTS_SIZE - list->length))) < 0)
        return fail(err, -ENOMEM, "record the command");
    put_string(list, argument);
    return 0;
}

static int list_arguments(const struct command_request *request, struct buffer *list, json_t *recorded,
                          struct error *err)
{
    if (request->arguments && !json_is_null(request->arguments) && !json_is_array(request->arguments))
        return refuse(err, -EINVAL, "the command's arguments must be an array of strings");
    int r = request->program ? add_argument(list, recorded, request->program, err) : 0;
    for (size_t i = 0; r == 0 && i < json_array_size(request->arguments); i++)
        r = add_argument(list, recorded, json_string_value(json_array_get(request->arguments, i)), err);
    if (r == 0 && list->failed)
        return fail(err, -ENOMEM, "list the command's arguments");
    return r == 0 && list->length == 0 ? refuse(err, -EINVAL, "the request names no command") : r;
}

/* The agent's arguments wait in `pending`. */
static int send_start(struct call *call, struct error *err)
{
    struct command_stream *stream = call->state;
    autofree_buffer struct buffer arguments = call->pending;
    call->pending = (struct buffer){0};
    struct meter *meter = &call_sandbox(call)->meter;
    stream->command.memory_kills = meter->latest.memory_kills;
    stream->command.refused_forks = meter->latest.refused_forks;
    meter->may_be_stale = true;
    return call_ask_agent(call, AGENT_START, &arguments, on_item, on_result, err);
}

int command_stream_start(struct call *call, const struct command_request *request,
                         const struct command_view *view, struct error *err)
{
    autofree_buffer struct buffer argv = {0};
    autofree_buffer struct buffer variables = {0};
    autojson json_t *recorded = json_array();
    struct command_stream *stream;
    if (strlen(request->user) > NAME_LENGTH_MAX || strlen(request->cwd) >= PATH_MAX ||
        strlen(request->tag) > TAG_LENGTH_MAX)
        return refuse(err, -EINVAL, "the user, cwd or tag is longer than its limit of %d, %d or %d bytes",
                      NAME_LENGTH_MAX, PATH_MAX - 1, TAG_LENGTH_MAX);
    int r = list_arguments(request, &argv, recorded, err);
    if (r < 0 || (r = variables_append(&variables, request->variables, err)) < 0 ||
        (r = begin_stream(call, view, &stream, err)) < 0)
        return r;
    stream->started_here = true;
    stream->command.timeout_ms = (uint64_t)request->timeout_ms;

    struct buffer *arguments = &call->pending;
    put_string(arguments, request->user);
    put_u32(arguments, request->flags);
    put_u32(arguments, (uint32_t)request->columns);
    put_u32(arguments, (uint32_t)request->rows);
    put_u64(arguments, (uint64_t)(request->timeout_ms - request->timeout_lead_ms));
    put_string(arguments, request->tag);
    put_string(arguments, request->cwd);
    put_bytes(arguments, argv.data, argv.length);
    put_bytes(arguments, variables.data, variables.length);

    r = call_record(call, "command.start",
                    json_pack("{sO sb so so sb}", "argv", recorded, "argv_cut",
                              argv.length > RECORDED_ARGUMENTS_SIZE, "user", json_lossy_string(request->user),
                              "cwd", json_lossy_string(request->cwd), "terminal",
                              (request->flags & COMMAND_TERMINAL) != 0),
                    err);
    if (r < 0)
        return r;
    stream->first_seq = stream->command.start_seq = store_last_row(call->api->registry.store);

    /* A limit that was met before the command must not become its reason. */
    struct sandbox *sandbox = call_sandbox(call);
    if (!sandbox->meter.may_be_stale || !command_ask_for_reading(sandbox))
        return send_start(call, err);
    call_await(call, sandbox, AWAIT_READING, send_start);
    return 0;
}

int command_stream_attach(struct call *call, const struct selector *selector, uint32_t flags, uint64_t offset,
                          const struct command_view *view, struct error *err)
{
    struct command_stream *stream;
    int r = begin_stream(call, view, &stream, err);
    if (r < 0 || (r = call_record(call, "command.attach", describe_selector(selector), err)) < 0)
        return r;
    stream->first_seq = store_last_row(call->api->registry.store);
    autofree_buffer struct buffer arguments = {0};
    put_selector(&arguments, selector);
    put_u32(&arguments, flags);
    put_u64(&arguments, offset);
    return call_ask_agent(call, AGENT_ATTACH, &arguments, on_item, on_result, err);
}

int command_stream_denials(const struct call *call, json_t **ret_denials, struct error *err)
{
    const struct command_stream *stream = call->state;
    struct denial_range range = {
        .after_seq = stream->outcome.start_seq ? stream->outcome.start_seq : stream->first_seq,
        .until_seq = stream->judged ? stream->outcome.end_seq : INT64_MAX,
    };
    return denials_list(call->api->registry.store, call->sandbox_id, range, ret_denials, err);
}

int command_signal(struct call *call, const struct selector *selector, int64_t signal, call_answer *reply,
                   struct error *err)
{
    json_t *detail = describe_selector(selector);
    (void)json_object_set_new(detail, "signal", json_integer(signal));
    /* Stopping something never waits for the record. */
    event_note(call->api->registry.store, "command.signal", &call->actor, call->sandbox_id, detail);
    autofree_buffer struct buffer arguments = {0};
    put_selector(&arguments, selector);
    put_u32(&arguments, (uint32_t)signal);
    return call_ask_agent(call, AGENT_SIGNAL, &arguments, NULL, reply, err);
}

int command_resize(struct call *call, const struct selector *selector, const json_t *size, call_answer *reply,
                   struct error *err)
{
    int64_t columns, rows;
    int r = read_terminal_size(size, &columns, &rows, err);
    if (r < 0)
        return r;
    json_t *detail = describe_selector(selector);
    (void)json_object_update_new(detail,
                                 json_pack("{sI sI}", "cols", (json_int_t)columns, "rows", (json_int_t)rows));
    r = call_record(call, "command.resize", detail, err);
    if (r < 0)
        return r;
    autofree_buffer struct buffer arguments = {0};
    put_selector(&arguments, selector);
    put_u32(&arguments, (uint32_t)columns);
    put_u32(&arguments, (uint32_t)rows);
    return call_ask_agent(call, AGENT_RESIZE, &arguments, NULL, reply, err);
}

int command_open_input(struct call *call, const struct selector *selector, bool close_afterwards,
                       call_answer *reply, struct error *err)
{
    autofree_buffer struct buffer arguments = {0};
    put_selector(&arguments, selector);
    put_u8(&arguments, close_afterwards);
    int r = call_record(call, "command.input", describe_selector(selector), err);
    if (r < 0 || (r = call_ask_agent(call, AGENT_INPUT, &arguments, NULL, reply, err)) < 0)
        return r;
    /* The command reads when it likes. */
    call->channel.may_idle = true;
    return 0;
}
