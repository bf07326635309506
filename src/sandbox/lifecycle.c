#include "sandbox/lifecycle.h"

#include <sys/param.h>

#include "base/clock.h"
#include "base/log.h"
#include "sandbox/gateway_events.h"
#include "sandbox/revoked_keys.h"

enum {
    BUSY_TICK_MS = 1000,
    IDLE_TICK_MS = SAMPLE_INTERVAL_MS,
    /* Less CPU time than this between two readings is an idle sandbox. */
    BUSY_CPU_US = 2000,
    /* A keeper that is this far behind is not asked again. */
    READINGS_PENDING_MAX = 64,
    NETWORK_START_MS = 10000,
};

/* A reading's number also says which kind it is, so the keeper need only repeat it. */
#define READING(number, counters_only) ((number) << 1 | (counters_only))

static const struct reason INTERRUPTED = {"interrupted", "", "",
                                          "killed: the server stopped while the sandbox was starting"};

/* Takes `detail`. */
static int save(struct registry *registry, const struct sandbox_record *record, const char *event,
                const struct actor *actor, json_t *detail, struct error *err)
{
    autojson json_t *owned = detail;
    int r = store_begin(registry->store, err);
    if (r < 0)
        return r;
    r = sandbox_record_update(registry->store, record, err);
    if (r == 0)
        r = event_record(registry->store, event, actor, record->id, move_pointer(owned), err);
    return store_finish(registry->store, r, err);
}

static bool save_reason(struct registry *registry, const struct sandbox_record *record, const char *event,
                        const struct actor *actor)
{
    struct error err;
    int r = save(registry, record, event, actor, json_pack("{so}", "reason", reason_to_json(&record->reason)),
                 &err);
    if (r < 0)
        log_line("sandbox %s: %s was not recorded: %s", record->id, event, err.message);
    return r == 0;
}

static void free_sandbox(struct sandbox *sandbox)
{
    agent_channel_close(&sandbox->setup);
    agent_link_free(sandbox->agent);
    network_release(sandbox);
    buffer_free(&sandbox->unsent_setup);
    if (sandbox->tick)
        event_free(sandbox->tick);
    meter_free(&sandbox->meter);
    sandbox_record_free(&sandbox->record);
    free(sandbox);
}

/* `reason` counts only if none was recorded when the end was asked for. */
static void close_record(struct registry *registry, struct sandbox_record *record, struct reason reason,
                         int64_t when_ms)
{
    if (!record->reason.code[0])
        record->reason = reason;
    record->state = SANDBOX_ENDED;
    record->ended_ms = when_ms;
    if (save_reason(registry, record, "sandbox.end", NULL))
        keeper_discard_note(&registry->keepers, record->id);
}

/* Those who are told find the sandbox in the registry, ended, with its reason. */
static void finish(struct sandbox *sandbox, struct reason reason, int64_t when_ms)
{
    sandbox->keeper = NULL;
    if (!sandbox->record.started_ms && !sandbox->start_failure)
        sandbox->start_failure = -ECANCELED;
    close_record(sandbox->registry, &sandbox->record, reason, when_ms);
    network_detach(sandbox);
    agent_channel_close(&sandbox->setup);
    agent_link_free(move_pointer(sandbox->agent));
    waiters_wake(sandbox);
    registry_remove(sandbox);
    free_sandbox(sandbox);
}

static struct reason reason_for_ending(const struct sandbox_record *record, enum keeper_ending ending,
                                       const char *agent_fault)
{
    switch (ending) {
    case ENDING_DEADLINE:
        return reason_deadline_passed(record);
    case ENDING_AGENT_OUT_OF_MEMORY:
        return reason_limit_reached(record, LIMIT_MEMORY);
    case ENDING_UNCONFIRMED:
        return INTERRUPTED;
    default:
        return reason_make("agent_failed", "", "", "killed: the sandbox's agent failed: %s",
                           ending == ENDING_REQUESTED && agent_fault ? agent_fault : "it exited");
    }
}

/* For a keeper that is gone without a word to this server. */
static struct reason reason_for_loss(const struct registry *registry, const struct sandbox_record *record,
                                     int64_t *ret_when_ms)
{
    enum keeper_ending ending;
    if (keeper_read_note(&registry->keepers, record->id, &ending, ret_when_ms))
        return reason_for_ending(record, ending, NULL);
    *ret_when_ms = clock_wall_ms();
    if (record->created_ms < clock_wall_ms() - clock_boot_ms())
        return reason_make("host_restarted", "", "", "killed: the host restarted");
    return reason_make("keeper_died", "", "", "killed: the process that held the sandbox's limits died");
}

static void ask_keeper_to_kill(struct sandbox *sandbox)
{
    /* If this fails the keeper has gone, and its link is about to say so. The tick tries again meanwhile. */
    if (sandbox->keeper && keeper_send(sandbox->keeper, KEEPER_KILL, 0) == -EAGAIN)
        log_line("sandbox %s: its keeper is not listening", sandbox->record.id);
}

void sandbox_kill(struct sandbox *sandbox, const struct actor *actor, struct reason reason)
{
    if (sandbox->record.state >= SANDBOX_ENDING)
        return;
    sandbox->record.state = SANDBOX_ENDING;
    sandbox->record.reason = reason;
    save_reason(sandbox->registry, &sandbox->record, "sandbox.kill", actor);
    ask_keeper_to_kill(sandbox);
}

/* No reason yet: the stream also closes when the keeper ends the sandbox, and the keeper knows why. */
static void on_agent_broken(void *owner, const char *cause)
{
    struct sandbox *sandbox = owner;
    sandbox->agent_fault = cause;
    if (sandbox->record.state < SANDBOX_ENDING)
        sandbox->record.state = SANDBOX_ENDING;
    ask_keeper_to_kill(sandbox);
}

static void schedule_tick(struct sandbox *sandbox, bool fast)
{
    sandbox->ticking_fast = fast;
    struct timeval delay = {.tv_sec = (fast ? BUSY_TICK_MS : IDLE_TICK_MS) / 1000};
    if (evtimer_add(sandbox->tick, &delay) < 0)
        log_line("sandbox %s: its readings have stopped", sandbox->record.id);
}

void sandbox_expect_activity(struct sandbox *sandbox)
{
    if (!sandbox->ticking_fast)
        schedule_tick(sandbox, true);
}

void sandbox_measure(struct sandbox *sandbox, bool counters_only)
{
    /* When it is not asked, waiters wait for the last one that was. */
    uint64_t number = sandbox->readings_asked + 1;
    if (sandbox->keeper && number - sandbox->readings_heard <= READINGS_PENDING_MAX &&
        keeper_send(sandbox->keeper, counters_only ? KEEPER_GET_COUNTERS : KEEPER_GET_USAGE,
                    READING(number, counters_only)) == 0)
        sandbox->readings_asked = number;
}

static void fail_start(struct sandbox *sandbox, int code, const char *message)
{
    sandbox->start_failure = code;
    sandbox_kill(sandbox, NULL,
                 reason_make("start_failed", "", "", "the sandbox could not start: %s", message));
}

static void mend_network(struct sandbox *sandbox)
{
    if (sandbox->record.state >= SANDBOX_ENDING || network_is_ready(sandbox))
        return;
    sandbox_expect_activity(sandbox);
    if (sandbox->record.state == SANDBOX_STARTING && sandbox->network_due_ms &&
        clock_boot_ms() >= sandbox->network_due_ms)
        fail_start(sandbox, -GATEWAY_ABSENT, "the gateway did not take up its network within 10s");
    else
        network_retry(sandbox);
}

static void on_tick(evutil_socket_t fd, short events, void *context)
{
    struct sandbox *sandbox = context;
    schedule_tick(sandbox, false);
    if (sandbox->record.state == SANDBOX_RUNNING)
        sandbox_measure(sandbox, false);
    if (sandbox->record.state == SANDBOX_ENDING)
        ask_keeper_to_kill(sandbox);
    mend_network(sandbox);
    agent_link_expire(sandbox->agent, clock_boot_ms());
    waiters_wake(sandbox);
}

static void take_reading(struct sandbox *sandbox, const struct usage *usage, bool counters_only)
{
    int64_t now = clock_wall_ms();
    if (!counters_only && usage->cpu_us > sandbox->meter.latest.cpu_us + BUSY_CPU_US)
        sandbox_expect_activity(sandbox);
    unsigned met = meter_update(&sandbox->meter, usage, counters_only, now);
    if (!counters_only)
        meter_sample(&sandbox->meter, sandbox->record.started_ms, now, SAMPLE_INTERVAL_MS - BUSY_TICK_MS / 2);

    for (enum limit_kind kind = 0; kind < LIMIT_KIND_COUNT; kind++) {
        if (met & (1U << kind)) {
            struct reason reason = reason_limit_reached(&sandbox->record, kind);
            event_note(sandbox->registry->store, "limit", NULL, sandbox->record.id,
                       json_pack("{so}", "reason", reason_to_json(&reason)));
        }
    }
}

static void on_usage(void *owner, uint64_t request, const struct usage *usage)
{
    struct sandbox *sandbox = owner;
    sandbox->readings_heard = request >> 1;
    if (usage)
        take_reading(sandbox, usage, request & 1);
    waiters_wake(sandbox);
}

static void on_ready(void *owner, int agent_stream)
{
    struct sandbox *sandbox = owner;
    sandbox->network_due_ms = clock_boot_ms() + NETWORK_START_MS;
    if (agent_link_attach(sandbox->agent, agent_stream) < 0)
        sandbox_kill(sandbox, NULL,
                     reason_make("agent_failed", "", "", "killed: the server could not reach its agent"));
}

static void on_socket(void *sandbox, int socket)
{
    network_take_socket(sandbox, socket);
}

static void on_failed(void *owner, int code, const char *message)
{
    struct sandbox *sandbox = owner;
    /* Other codes describe the host's files, and would mislead as a verdict on the request. */
    sandbox->start_failure = code == -ENOSYS || code == -EAGAIN ? code : code == -ENOSPC ? -EDQUOT : -EIO;
    log_line("sandbox %s did not start: %s", sandbox->record.id, message);
    finish(sandbox, reason_make("start_failed", "", "", "the sandbox could not start: %s", message),
           clock_wall_ms());
}

static void on_ended(void *owner, enum keeper_ending ending, const struct usage *usage)
{
    struct sandbox *sandbox = owner;
    if (usage->disk_used > 0)
        take_reading(sandbox, usage, true);
    finish(sandbox, reason_for_ending(&sandbox->record, ending, sandbox->agent_fault), clock_wall_ms());
}

static void on_lost(void *owner)
{
    struct sandbox *sandbox = owner;
    int64_t when_ms;
    struct reason reason = reason_for_loss(sandbox->registry, &sandbox->record, &when_ms);
    finish(sandbox, reason, when_ms);
}

static const struct keeper_callbacks KEEPER_CALLBACKS = {on_ready,  on_usage, on_socket,
                                                         on_failed, on_ended, on_lost};

static void set_deadline(struct sandbox_record *record, int64_t now_ms, int64_t timeout_ms)
{
    record->timeout_ms = timeout_ms;
    record->deadline_ms = MIN(now_ms + timeout_ms, record->started_ms + (int64_t)record->limits.lifetime_ms);
}

static int tell_deadline(struct sandbox *sandbox, struct error *err)
{
    int64_t left = sandbox->record.deadline_ms - clock_wall_ms();
    int r = keeper_send(sandbox->keeper, KEEPER_SET_DEADLINE, (uint64_t)MAX(left, 0));
    return r < 0 ? refuse(err, -EIO, "tell the keeper the deadline: %s", strerror(-r)) : 0;
}

static json_t *describe_deadline(const struct sandbox_record *record)
{
    return json_pack("{ss}", "deadline", timestamp_format(record->deadline_ms).text);
}

int sandbox_set_timeout(struct sandbox *sandbox, int64_t timeout_ms, const struct actor *actor,
                        struct error *err)
{
    struct sandbox_record changed = sandbox->record;
    set_deadline(&changed, clock_wall_ms(), timeout_ms);
    int r = save(sandbox->registry, &changed, "sandbox.timeout", actor, describe_deadline(&changed), err);
    if (r < 0)
        return r;
    sandbox->record = changed;
    return tell_deadline(sandbox, err);
}

int sandbox_set_network(struct sandbox *sandbox, json_t *network, const struct actor *actor,
                        struct reason *refusal, struct error *err)
{
    struct registry *registry = sandbox->registry;
    struct sandbox_record *record = &sandbox->record;
    /* A policy that cannot be read allows no host to be named, and must not stand in the way of a denial. */
    const struct cached_policy *cached = NULL;
    int r = policies_get(&registry->policies, record->policy, &cached, err);
    r = admit_network(network, record->policy, r == 0 ? &cached->policy.egress : &(struct egress){0}, refusal,
                      err);
    if (r < 0 || (r = store_begin(registry->store, err)) < 0)
        return r;
    r = sandbox_record_set_network(registry->store, record, network, err);
    if (r == 0)
        r = event_record(registry->store, "sandbox.network", actor, record->id,
                         json_pack("{so}", "network", network_without_values(network)), err);
    r = store_finish(registry->store, r, err);
    if (r < 0)
        return r;
    json_decref(record->network);
    record->network = json_incref(network);
    network_attach(sandbox);
    return 0;
}

static int confirm_start(struct sandbox *sandbox, struct error *err)
{
    struct sandbox_record *record = &sandbox->record;
    record->started_ms = clock_wall_ms();
    record->state = SANDBOX_RUNNING;
    set_deadline(record, record->started_ms, record->timeout_ms);
    int r = tell_deadline(sandbox, err);
    if (r == 0)
        r = save(sandbox->registry, record, "sandbox.start", NULL, describe_deadline(record), err);
    if (r < 0)
        record->started_ms = 0;
    return r;
}

static void start_if_ready(struct sandbox *sandbox)
{
    if (sandbox->record.state != SANDBOX_STARTING || !sandbox->agent_set_up || !network_is_ready(sandbox))
        return;
    struct error err;
    if (confirm_start(sandbox, &err) < 0)
        fail_start(sandbox, -EIO, err.message);
    else
        waiters_wake(sandbox);
}

static void on_set_up(void *owner, int code, const char *message, struct reader *result)
{
    struct sandbox *sandbox = owner;
    if (sandbox->record.state != SANDBOX_STARTING)
        return;
    sandbox->agent_set_up = code == 0;
    /* A workdir that cannot be a directory is the one thing here that the request got wrong. */
    if (code < 0)
        fail_start(sandbox, code == -ENOTDIR || code == -EROFS || code == -ENOENT ? -EINVAL : -EIO, message);
    else
        start_if_ready(sandbox);
}

static int send_setup(struct sandbox *sandbox, struct error *err)
{
    static const struct channel_callbacks callbacks = {.on_done = on_set_up};
    const struct gateway_link *gateway = &sandbox->registry->gateway;
    if (sandbox->unsent_setup.length == 0 || !gateway->greeted)
        return 0;
    autofree_buffer struct buffer arguments = sandbox->unsent_setup;
    sandbox->unsent_setup = (struct buffer){0};
    put_string(&arguments, gateway->certificates);
    return agent_channel_open(sandbox->agent, &sandbox->setup, AGENT_SETUP, &arguments, &callbacks, sandbox,
                              err);
}

/* A start waits out a gateway that is slow or is being replaced, but not a refusal. */
static void on_network_outcome(struct sandbox *sandbox, int code, const char *message)
{
    if (code == 0) {
        sandbox->network_failure_logged = false;
        start_if_ready(sandbox);
        return;
    }
    sandbox_expect_activity(sandbox);
    if (code == -GATEWAY_ABSENT || code == -GATEWAY_SILENT)
        return;
    if (sandbox->record.state == SANDBOX_STARTING)
        fail_start(sandbox, code == -EAGAIN ? code : -EIO, message);
    else if (sandbox->record.state == SANDBOX_RUNNING && !sandbox->network_failure_logged)
        log_line("sandbox %s has no network for now: %s", sandbox->record.id, message);
    sandbox->network_failure_logged = true;
}

/* Takes the record's contents if it succeeds. */
static struct sandbox *new_sandbox(struct registry *registry, struct sandbox_record *record, bool inherited)
{
    struct sandbox *sandbox = calloc(1, sizeof(*sandbox));
    if (!sandbox)
        return NULL;
    sandbox->registry = registry;
    sandbox->tick = evtimer_new(registry->loop, on_tick, sandbox);
    sandbox->agent = agent_link_new(registry->loop, inherited, on_agent_broken, sandbox);
    if (!sandbox->tick || !sandbox->agent) {
        free_sandbox(sandbox);
        return NULL;
    }
    sandbox->record = *record;
    record->metadata = record->network = NULL;
    sandbox->network.on_outcome = on_network_outcome;
    sandbox->access_token = registry_access_token(registry, record->id);
    sandbox->meter.inherited = inherited;
    schedule_tick(sandbox, false);
    return sandbox;
}

static int record_creation(struct registry *registry, const struct sandbox_request *request,
                           struct admitted *admitted, struct error *err)
{
    struct sandbox_record *record = &admitted->record;
    record->deadline_ms = record->created_ms + MIN(record->timeout_ms, (int64_t)record->limits.lifetime_ms);
    int r = store_begin(registry->store, err);
    if (r < 0)
        return r;
    r = sandbox_record_insert(registry->store, record, request->idempotency_key, err);
    if (r == 0)
        r = event_record(registry->store, "sandbox.create", &request->actor, record->id,
                         json_pack("{ss ss ss ss ss sO so*}", "policy", record->policy, "policy_digest",
                                   admitted->policy_digest.hex, "image", record->image, "image_digest",
                                   record->image_digest, "tier", isolation_name(record->tier), "metadata",
                                   record->metadata, "network", network_without_values(record->network)),
                         err);
    return store_finish(registry->store, r, err);
}

int sandbox_create(struct registry *registry, const struct sandbox_request *request,
                   struct sandbox **ret_sandbox, struct reason *refusal, struct error *err)
{
    __attribute__((cleanup(admitted_free))) struct admitted admitted = {0};
    int r = admit(registry, *request, &admitted, refusal, err);
    if (r < 0 || (r = record_creation(registry, request, &admitted, err)) < 0)
        return r;

    struct sandbox *sandbox = new_sandbox(registry, &admitted.record, false);
    if (sandbox) {
        sandbox->unsent_setup = admitted.setup;
        admitted.setup = (struct buffer){0};
    }
    r = sandbox ? send_setup(sandbox, err) : fail(err, -ENOMEM, "create a sandbox");
    if (r == 0)
        r = keeper_launch(&registry->keepers, &admitted.launch, &KEEPER_CALLBACKS, sandbox, &sandbox->keeper,
                          err);
    if (r < 0) {
        close_record(registry, &admitted.record,
                     reason_make("start_failed", "", "", "the sandbox could not start: %s", err->message),
                     clock_wall_ms());
        if (sandbox)
            free_sandbox(sandbox);
        return r;
    }
    registry_add(registry, sandbox);
    network_begin(sandbox);
    *ret_sandbox = sandbox;
    return 0;
}

static int adopt(struct registry *registry, struct sandbox_record *record, struct error *err)
{
    struct sandbox *sandbox = new_sandbox(registry, record, true);
    if (!sandbox)
        return fail(err, -ENOMEM, "adopt sandbox %s", record->id);
    registry_add(registry, sandbox);

    int r =
        keeper_reconnect(&registry->keepers, record->id, &KEEPER_CALLBACKS, sandbox, &sandbox->keeper, err);
    if (r < 0 && r != -ESRCH)
        return r;
    /* Nobody was told of a sandbox that was still starting, and an attached one has lost its client. */
    if (record->state == SANDBOX_STARTING)
        sandbox_kill(sandbox, NULL, INTERRUPTED);
    if (r == -ESRCH)
        on_lost(sandbox);
    else if (sandbox->record.state == SANDBOX_ENDING)
        ask_keeper_to_kill(sandbox);
    else if (record->attached)
        sandbox_kill(sandbox, NULL,
                     reason_make("detached", "", "", "killed: the server restarted under its client"));
    else if (tell_deadline(sandbox, err) == 0)
        sandbox_measure(sandbox, false);
    return 0;
}

static void on_hello(void *owner)
{
    struct registry *registry = owner;
    struct sandbox *sandbox;
    TAILQ_FOREACH (sandbox, &registry->sandboxes, in_order) {
        if (sandbox->record.state >= SANDBOX_ENDING)
            continue;
        network_attach_afresh(sandbox);
        struct error err;
        if (send_setup(sandbox, &err) < 0)
            fail_start(sandbox, -EIO, err.message);
    }
    gateway_tell(&registry->gateway, json_pack("{ss}", "type", "synced"));
}

/* A revoked key's last request may have been among those that waited. */
static void on_caught_up(void *owner)
{
    struct registry *registry = owner;
    revoked_keys_purge(registry);
    if (registry->on_first_hello)
        move_pointer(registry->on_first_hello)(registry);
}

static void on_gateway_event(void *owner, const char *sandbox, const char *type, json_t *detail)
{
    const struct registry *registry = owner;
    gateway_event_record(registry->store, sandbox, type, detail);
}

int sandboxes_recover(struct registry *registry, struct error *err)
{
    static const struct gateway_callbacks callbacks = {on_hello, on_caught_up, on_gateway_event};
    int started = gateway_link_start(&registry->gateway, registry->loop, registry->keepers.state_directory,
                                     &callbacks, registry, err);
    if (started < 0)
        return started;
    for (int64_t before = INT64_MAX;;) {
        autofree_record struct sandbox_record record = {0};
        int r = sandbox_record_before(registry->store, before, NULL, false, &record, err);
        if (r <= 0 || (r = adopt(registry, &record, err)) < 0)
            return r;
        before = record.seq;
    }
}

void sandboxes_release(struct registry *registry)
{
    keepers_disconnect(&registry->keepers);
    for (struct sandbox *sandbox = TAILQ_FIRST(&registry->sandboxes), *next; sandbox; sandbox = next) {
        next = TAILQ_NEXT(sandbox, in_order);
        registry_remove(sandbox);
        free_sandbox(sandbox);
    }
    gateway_request_cancel(&registry->purge);
    gateway_link_stop(&registry->gateway);
    policies_stop(&registry->policies);
}
