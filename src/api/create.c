#include "api/create.h"

#include "api/failure.h"

enum {
    IDEMPOTENCY_KEY_LENGTH_MAX = 255
};

struct creation {
    created_reply *reply;
};

/* Outlives its call, and may outlive its sandbox. */
struct attachment {
    struct registry *registry;
    char sandbox_id[SANDBOX_ID_SIZE];
};

static void on_client_gone(void *owner)
{
    autofree struct attachment *attachment = owner;
    struct sandbox *sandbox = registry_find(attachment->registry, attachment->sandbox_id);
    if (!sandbox)
        return;
    bool finished = sandbox->meter.commands[0].ended;
    sandbox_kill(
        sandbox, NULL,
        finished ? reason_make("finished", "", "", "ended: its command was over")
                 : reason_make("detached", "", "", "killed: the client that it was attached to went away"));
}

static int attach(struct call *call, struct attachment **ret_attachment, struct error *err)
{
    autofree struct attachment *attachment = calloc(1, sizeof(*attachment));
    if (!attachment)
        return fail(err, -ENOMEM, "attach the sandbox");
    attachment->registry = &call->api->registry;
    if (!http_connection_watch(call->exchange, on_client_gone, attachment))
        return refuse(err, -EBUSY, "a connection can ask for an attached sandbox only once");
    *ret_attachment = move_pointer(attachment);
    return 0;
}

static int on_started(struct call *call, struct error *err)
{
    const struct creation *creation = call->state;
    const struct sandbox *sandbox = call_sandbox(call);
    if (sandbox->start_failure)
        return refuse(err, sandbox->start_failure, "%s", sandbox->record.reason.message);
    return creation->reply(call, &sandbox->record, err);
}

/* Returns 1 if the request is a retry that has been answered. */
static int answer_retry(struct call *call, const struct sandbox_request *request, created_reply *reply,
                        struct error *err)
{
    size_t length = strlen(request->idempotency_key);
    if (length == 0 || length > IDEMPOTENCY_KEY_LENGTH_MAX)
        return refuse(err, -EINVAL, "an Idempotency-Key takes 1 to %d characters",
                      IDEMPOTENCY_KEY_LENGTH_MAX);
    autofree_record struct sandbox_record earlier = {0};
    int r = sandbox_record_find_request(call->api->registry.store, call->key.name, request->idempotency_key,
                                        &earlier, err);
    if (r <= 0)
        return r;
    if (!string_equal(earlier.request_digest, request->digest.hex))
        return refuse(err, -EBUSY, "that Idempotency-Key was used for a different request");
    if (earlier.state == SANDBOX_STARTING) {
        http_reply_header(call->exchange, "Should-Retry", "true");
        return refuse(err, -EBUSY, "the request with that Idempotency-Key is still under way");
    }
    /* One that never ran was never anybody's, so the retry may have another. */
    if (!earlier.started_ms)
        return 0;
    r = reply(call, &earlier, err);
    return r < 0 ? r : 1;
}

int create_and_reply(struct call *call, struct sandbox_request request, created_reply *reply,
                     struct error *err)
{
    request.actor = call->actor;
    request.idempotency_key = http_header(call->exchange, "Idempotency-Key");
    request.digest = call->body_digest;
    if (!request.policy)
        request.policy = call->key.policy;
    /* Whoever has the admin socket could give themselves a key for any policy. */
    if (!call->actor.has_uid && !string_equal(request.policy, call->key.policy))
        return refuse_with_reason(call, -EPERM,
                                  reason_make("policy_denied", "policy", call->key.policy,
                                              "refused: key \"%s\" is bound to policy \"%s\"", call->key.name,
                                              call->key.policy),
                                  err);

    int r = request.idempotency_key ? answer_retry(call, &request, reply, err) : 0;
    if (r != 0)
        return r < 0 ? r : 0;
    struct creation *creation = call_new_state(call, sizeof(*creation), NULL);
    if (!creation)
        return fail(err, -ENOMEM, "create a sandbox");
    creation->reply = reply;

    struct attachment *attachment = NULL;
    struct sandbox *sandbox;
    if ((request.attached && (r = attach(call, &attachment, err)) < 0) ||
        (r = sandbox_create(&call->api->registry, &request, &sandbox, &call->reason, err)) < 0)
        return r;
    if (attachment)
        copy_string(attachment->sandbox_id, sizeof(attachment->sandbox_id), sandbox->record.id);
    copy_string(call->sandbox_id, sizeof(call->sandbox_id), sandbox->record.id);
    call_await(call, sandbox, AWAIT_START, on_started);
    return 0;
}

int kill_and_reply(struct call *call, struct error *err)
{
    struct sandbox *sandbox = call_sandbox(call);
    if (!sandbox)
        return refuse(err, -SANDBOX_GONE, "the sandbox has ended");
    sandbox_kill(sandbox, &call->actor,
                 reason_make("killed", "", "", "killed: on request of key \"%s\"", call->key.name));
    call_await(call, sandbox, AWAIT_END, call_reply_empty);
    return 0;
}
