/* One API request, from its head to its reply. All that it waits for is cancelled when it ends, and it finds
 * its sandbox by id each time, so neither can outlive the other through a pointer. */
#pragma once

#include "http/server.h"
#include "sandbox/lifecycle.h"
#include "store/keys.h"

enum {
    JSON_BODY_SIZE_MAX = 1 << 20,
    INPUT_MESSAGE_SIZE_MAX = 8 << 20,
    ROUTE_PARAMETERS_MAX = 2,
};

struct api {
    struct registry registry;
    char url[HOST_SIZE + sizeof("https://[]:65535")];
    bool listening;
    int64_t rejections_recorded_ms;
    uint64_t rejections_unrecorded;
};

/* How errors are written. */
enum dialect {
    DIALECT_PLAIN,
    DIALECT_CONNECT_UNARY,
    DIALECT_CONNECT_STREAM,
    DIALECT_BERM_STREAM, /* plain until the reply has begun */
};

struct call;

/* Each returns 0, having replied or arranged to, or a negative errno that becomes the reply. */
typedef int call_step(struct call *call, struct error *err);
typedef int call_answer(struct call *call, struct reader *answer, struct error *err);
typedef int call_gateway_answer(struct call *call, int code, const char *message, json_t *result,
                                struct error *err);

/* For an answer of the agent's that makes no sense. */
#define malformed_answer(err) refuse(err, -EBADMSG, "the sandbox's agent gave a malformed answer")

struct call {
    struct api *api;
    struct http_exchange *exchange;
    const struct route *route;
    enum dialect dialect;
    bool envd; /* made with a sandbox's token rather than a key */
    struct actor actor;
    struct key key;
    char *parameters[ROUTE_PARAMETERS_MAX];
    json_t *query; /* names and values need not be UTF-8 */
    json_t *body;  /* until the route's handler returns */
    struct digest body_digest;
    char sandbox_id[SANDBOX_ID_SIZE];
    struct reason reason; /* if set, it goes with the failure */

    call_step *pump;       /* runs whenever body bytes or the agent's credit arrive */
    struct buffer pending; /* the handler's: bytes on their way in or out */
    void *state;
    void (*release_state)(void *state);

    /* Private. */
    bool over;
    struct agent_channel channel;
    call_answer *on_item;
    call_answer *on_result;
    struct gateway_request gateway;
    call_gateway_answer *on_gateway;
    struct waiter waiter;
    struct sync_waiter sync;
    call_step *on_wake;
    struct event *timer;
    call_step *on_timer;
    struct timeval timer_delay;
    struct event *deadline;
};

/* NULL if there is no memory for it, in which case the exchange has been answered. */
struct call *call_new(struct api *api, struct http_exchange *exchange);

/* Runs a step, and turns its failure into the reply. */
void call_run(struct call *call, call_step *step);

/* Zeroed, and freed with the call after `release`, which may be NULL. */
must_check void *call_new_state(struct call *call, size_t size, void (*release)(void *state));

/* Runs the step at once, and whenever it may be able to go on. */
must_check int call_start_pump(struct call *call, call_step *pump, struct error *err);

/* The call's sandbox in any state, or NULL once it has been freed. */
struct sandbox *call_sandbox(const struct call *call);

/* -SANDBOX_GONE once it is ending or has ended. */
must_check int call_running_sandbox(struct call *call, struct sandbox **ret_sandbox, struct error *err);

/* `on_item` may be NULL. A failure from the agent becomes the reply. */
must_check int call_ask_agent(struct call *call, enum agent_operation operation,
                              const struct buffer *arguments, call_answer *on_item, call_answer *on_result,
                              struct error *err);

/* As gateway_ask() and gateway_ping(). */
void call_ask_gateway(struct call *call, json_t *packet, call_gateway_answer *then);
void call_ping_gateway(struct call *call, int64_t patience_ms, call_gateway_answer *then);

/* Each runs the step later, once. */
void call_await(struct call *call, struct sandbox *sandbox, enum awaited awaited, call_step *then);
void call_await_sync(struct call *call, call_step *then);

/* Runs the step whenever the agent has sent nothing for this long. */
must_check int call_keep_alive(struct call *call, int64_t quiet_ms, call_step *step, struct error *err);

/* Fails the call with -ETIME if it is still going then. */
must_check int call_set_deadline(struct call *call, int64_t delay_ms, struct error *err);

/* Records the event, as done by the caller to the call's sandbox. Takes `detail`. */
must_check int call_record(struct call *call, const char *type, json_t *detail, struct error *err);

/* Takes `value`. */
must_check int call_reply_json(struct call *call, int status, json_t *value, struct error *err);
int call_reply_empty(struct call *call, struct error *err);
call_answer answer_with_no_content;

/* A reply that is a JSON array between `opening` and `closing`, sent as it grows. Takes `element`. */
must_check int call_add_element(struct call *call, const char *opening, json_t *element, struct error *err);
must_check int call_end_array(struct call *call, const char *opening, const char *closing, struct error *err);

/* Ends a streamed reply, whole or broken off. */
void call_end_stream(struct call *call);
void call_abort(struct call *call);

/* Cancels all that the call waits for. It takes no more steps. */
void call_finish(struct call *call);
