#include "api/call.h"

#include "api/failure.h"

enum {
    ARRAY_FLUSH_SIZE = 64 * 1024
};

void call_finish(struct call *call)
{
    call->over = true;
    agent_channel_close(&call->channel);
    gateway_request_cancel(&call->gateway);
    waiter_cancel(&call->waiter);
    sync_waiter_cancel(&call->sync);
    if (call->timer)
        event_free(move_pointer(call->timer));
    if (call->deadline)
        event_free(move_pointer(call->deadline));
}

void call_run(struct call *call, call_step *step)
{
    struct error err;
    int r = call->over ? 0 : step(call, &err);
    if (r < 0)
        call_fail(call, r, &err);
}

static void run_pump(void *owner)
{
    struct call *call = owner;
    if (call->pump)
        call_run(call, call->pump);
}

static void on_drain(void *owner)
{
    struct call *call = owner;
    agent_channel_acknowledge(&call->channel);
}

static void on_close(void *owner)
{
    struct call *call = owner;
    call_finish(call);
    if (call->release_state)
        call->release_state(call->state);
    free(call->state);
    for (size_t i = 0; i < ROUTE_PARAMETERS_MAX; i++)
        free(call->parameters[i]);
    json_decref(call->query);
    json_decref(call->body);
    buffer_free(&call->pending);
    free(call);
}

struct call *call_new(struct api *api, struct http_exchange *exchange)
{
    static const struct http_callbacks callbacks = {.on_drain = on_drain, .on_close = on_close};
    struct call *call = calloc(1, sizeof(*call));
    if (!call) {
        http_abort(exchange);
        return NULL;
    }
    call->api = api;
    call->exchange = exchange;
    http_set_callbacks(exchange, &callbacks, call);
    return call;
}

void *call_new_state(struct call *call, size_t size, void (*release)(void *state))
{
    call->state = calloc(1, size);
    call->release_state = call->state ? release : NULL;
    return call->state;
}

int call_start_pump(struct call *call, call_step *pump, struct error *err)
{
    static const struct http_callbacks callbacks = {
        .on_body = run_pump, .on_drain = on_drain, .on_close = on_close};
    call->pump = pump;
    http_set_callbacks(call->exchange, &callbacks, call);
    return pump(call, err);
}

struct sandbox *call_sandbox(const struct call *call)
{
    return registry_find(&call->api->registry, call->sandbox_id);
}

int call_running_sandbox(struct call *call, struct sandbox **ret_sandbox, struct error *err)
{
    struct sandbox *sandbox = call_sandbox(call);
    if (sandbox && sandbox->record.state == SANDBOX_STARTING)
        return refuse(err, -EBUSY, "sandbox %s is still starting", call->sandbox_id);
    if (!sandbox || sandbox->record.state != SANDBOX_RUNNING)
        return refuse(err, -SANDBOX_GONE, "the sandbox has ended");
    *ret_sandbox = sandbox;
    return 0;
}

static bool on_agent_item(void *owner, struct reader *item)
{
    struct call *call = owner;
    struct error err;
    int r = call->on_item ? call->on_item(call, item, &err) : malformed_answer(&err);
    if (r < 0) {
        call_fail(call, r, &err);
        return r != -EBADMSG;
    }
    if (!http_reply_congested(call->exchange))
        agent_channel_acknowledge(&call->channel);
    if (call->timer)
        (void)evtimer_add(call->timer, &call->timer_delay);
    return true;
}

static void on_agent_done(void *owner, int code, const char *message, struct reader *result)
{
    struct call *call = owner;
    struct error err;
    int r = code < 0 ? explain_agent_failure(call, code, message, &err) : call->on_result(call, result, &err);
    if (r < 0)
        call_fail(call, r, &err);
}

int call_ask_agent(struct call *call, enum agent_operation operation, const struct buffer *arguments,
                   call_answer *on_item, call_answer *on_result, struct error *err)
{
    static const struct channel_callbacks callbacks = {on_agent_item, on_agent_done, run_pump};
    struct sandbox *sandbox;
    int r = call_running_sandbox(call, &sandbox, err);
    if (r < 0)
        return r;
    call->on_item = on_item;
    call->on_result = on_result;
    return agent_channel_open(sandbox->agent, &call->channel, operation, arguments, &callbacks, call, err);
}

static void on_gateway_reply(void *owner, int code, const char *message, json_t *result)
{
    struct call *call = owner;
    struct error err;
    int r = call->on_gateway(call, code, message, result, &err);
    if (r < 0)
        call_fail(call, r, &err);
}

void call_ask_gateway(struct call *call, json_t *packet, call_gateway_answer *then)
{
    call->on_gateway = then;
    gateway_ask(&call->api->registry.gateway, &call->gateway, packet, on_gateway_reply, call);
}

void call_ping_gateway(struct call *call, int64_t patience_ms, call_gateway_answer *then)
{
    call->on_gateway = then;
    gateway_ping(&call->api->registry.gateway, &call->gateway, patience_ms, on_gateway_reply, call);
}

static void on_wake(void *owner, struct sandbox *sandbox)
{
    struct call *call = owner;
    call_run(call, call->on_wake);
}

void call_await(struct call *call, struct sandbox *sandbox, enum awaited awaited, call_step *then)
{
    call->on_wake = then;
    waiter_add(sandbox, &call->waiter, awaited, on_wake, call);
}

static void on_synced(void *owner, int outcome)
{
    struct call *call = owner;
    if (outcome < 0)
        call_fail(call, -EIO, &(struct error){"the change could not be flushed to disk"});
    else
        call_run(call, call->on_wake);
}

void call_await_sync(struct call *call, call_step *then)
{
    call->on_wake = then;
    syncer_wait(store_syncer(call->api->registry.store), &call->sync, on_synced, call);
}

static void on_quiet(evutil_socket_t fd, short events, void *owner)
{
    struct call *call = owner;
    if (!http_reply_congested(call->exchange))
        call_run(call, call->on_timer);
}

static struct timeval timeval_of(int64_t ms)
{
    return (struct timeval){.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000};
}

int call_keep_alive(struct call *call, int64_t quiet_ms, call_step *step, struct error *err)
{
    call->channel.may_idle = true;
    call->on_timer = step;
    call->timer_delay = timeval_of(quiet_ms);
    call->timer = event_new(call->api->registry.loop, -1, EV_PERSIST, on_quiet, call);
    return call->timer && evtimer_add(call->timer, &call->timer_delay) == 0
               ? 0
               : fail(err, -ENOMEM, "set a timer");
}

static void on_deadline(evutil_socket_t fd, short events, void *owner)
{
    call_fail(owner, -ETIME, &(struct error){"the stream's timeout ran out"});
}

int call_set_deadline(struct call *call, int64_t delay_ms, struct error *err)
{
    struct timeval delay = timeval_of(delay_ms);
    call->deadline = evtimer_new(call->api->registry.loop, on_deadline, call);
    return call->deadline && evtimer_add(call->deadline, &delay) == 0 ? 0 : fail(err, -ENOMEM, "set a timer");
}

int call_record(struct call *call, const char *type, json_t *detail, struct error *err)
{
    return event_record(call->api->registry.store, type, &call->actor,
                        call->sandbox_id[0] ? call->sandbox_id : NULL, detail, err);
}

int call_reply_json(struct call *call, int status, json_t *value, struct error *err)
{
    autofree_buffer struct buffer text = {0};
    append_json(&text, value);
    json_decref(value);
    if (text.failed)
        return fail(err, -ENOMEM, "compose the reply");
    http_reply(call->exchange, status, "application/json", text.data, text.length);
    call_finish(call);
    return 0;
}

int call_reply_empty(struct call *call, struct error *err)
{
    http_reply(call->exchange, 204, NULL, NULL, 0);
    call_finish(call);
    return 0;
}

int answer_with_no_content(struct call *call, struct reader *answer, struct error *err)
{
    return call_reply_empty(call, err);
}

static bool array_is_open(const struct call *call)
{
    return call->pending.length > 0 || http_reply_begun(call->exchange);
}

static int flush_array(struct call *call, bool whole, struct error *err)
{
    if (call->pending.failed)
        return fail(err, -ENOMEM, "compose the reply");
    if (!http_reply_begun(call->exchange))
        http_reply_begin(call->exchange, 200, "application/json", whole ? (int64_t)call->pending.length : -1);
    http_reply_write(call->exchange, call->pending.data, call->pending.length);
    buffer_truncate(&call->pending, 0);
    return 0;
}

/* The start is held back, so that an early failure can still be a proper error. */
int call_add_element(struct call *call, const char *opening, json_t *element, struct error *err)
{
    buffer_append_string(&call->pending, array_is_open(call) ? "," : opening);
    append_json(&call->pending, element);
    json_decref(element);
    return call->pending.length >= ARRAY_FLUSH_SIZE || call->pending.failed ? flush_array(call, false, err)
                                                                            : 0;
}

int call_end_array(struct call *call, const char *opening, const char *closing, struct error *err)
{
    buffer_printf(&call->pending, "%s%s", array_is_open(call) ? "" : opening, closing);
    int r = flush_array(call, true, err);
    if (r == 0)
        call_end_stream(call);
    return r;
}

void call_end_stream(struct call *call)
{
    http_reply_end(call->exchange);
    call_finish(call);
}

void call_abort(struct call *call)
{
    http_abort(call->exchange);
    call_finish(call);
}
