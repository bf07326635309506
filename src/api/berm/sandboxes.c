/* The routes of berm's API, and those among them that deal with sandboxes as a whole. */
#include <inttypes.h>

#include "api/access.h"
#include "api/berm/berm.h"
#include "api/create.h"
#include "api/fields.h"
#include "api/router.h"
#include "base/clock.h"
#include "store/denials.h"

enum {
    PAGE_SIZE_DEFAULT = 100,
    PAGE_SIZE_MAX = 1000,
};

static int get_info(struct call *call, struct error *err)
{
    return call_reply_json(call, 200,
                           json_pack("{ss ss sb ss ss}", "version", BERM_VERSION, "url", call->api->url,
                                     "listening", call->api->listening, "key", call->key.name, "role",
                                     ROLE_NAMES[call->key.role]),
                           err);
}

static json_t *describe_sandbox(const struct sandbox_record *record)
{
    const struct limits *limits = &record->limits;
    return json_pack(
        "{ss ss ss ss ss ss ss ss ss? s{sf sI sI sI sI} sO so}", "id", record->id, "state",
        SANDBOX_STATE_NAMES[record->state], "key", record->key, "policy", record->policy, "image",
        record->image, "tier", isolation_name(record->tier), "created_at",
        timestamp_format(record->created_ms).text, "deadline", timestamp_format(record->deadline_ms).text,
        "ended_at", record->state == SANDBOX_ENDED ? timestamp_format(record->ended_ms).text : NULL, "limits",
        "cpus", limits->millicpus / 1000.0, "memory_bytes", (json_int_t)limits->memory_bytes, "disk_bytes",
        (json_int_t)limits->disk_bytes, "processes", (json_int_t)limits->processes, "lifetime_ms",
        (json_int_t)limits->lifetime_ms, "metadata", record->metadata, "reason",
        reason_to_json(&record->reason));
}

/* A listing leaves the denials out. `warning` may be NULL. */
static int reply_with_sandbox(struct call *call, int status, const struct sandbox_record *record,
                              const char *warning, struct error *err)
{
    struct denial_range range = {.until_seq = INT64_MAX, .latest = true};
    json_t *denials;
    int r = denials_list(call->api->registry.store, record->id, range, &denials, err);
    if (r < 0)
        return r;
    autojson json_t *sandbox = describe_sandbox(record);
    if (json_object_set_new(sandbox, "denials", denials) < 0 ||
        (warning && json_object_set_new(sandbox, "warning", json_lossy_string(warning)) < 0))
        return fail(err, -ENOMEM, "describe the sandbox");
    return call_reply_json(call, status, move_pointer(sandbox), err);
}

static int reply_created(struct call *call, const struct sandbox_record *record, struct error *err)
{
    struct error warning;
    bool warned = policies_warning(&call->api->registry.policies, record->policy, &warning);
    return reply_with_sandbox(call, 201, record, warned ? warning.message : NULL, err);
}

static int create_sandbox(struct call *call, struct error *err)
{
    static const char *const known[] = {"policy", "image",    "tier",     "timeout_ms", "workdir",
                                        "env",    "metadata", "attached", NULL};
    json_t *body = call->body;
    struct sandbox_request request = {.variables = json_object_get(body, "env"),
                                      .metadata = json_object_get(body, "metadata")};
    int r = refuse_unknown_fields(body, known, err);
    if (r < 0 || (r = field_string(body, "policy", &request.policy, err)) < 0 ||
        (r = field_string(body, "image", &request.image, err)) < 0 ||
        (r = field_string(body, "tier", &request.tier, err)) < 0 ||
        (r = field_string(body, "workdir", &request.workdir, err)) < 0 ||
        (r = field_integer(body, "timeout_ms", 1, TIMEOUT_MS_MAX, &request.timeout_ms, err)) < 0 ||
        (r = field_bool(body, "attached", &request.attached, err)) < 0)
        return r;
    return create_and_reply(call, request, reply_created, err);
}

static int list_sandboxes(struct call *call, struct error *err)
{
    bool all = false;
    int64_t limit = PAGE_SIZE_DEFAULT;
    int64_t before = INT64_MAX;
    int r = query_flag(call, "all", &all, err);
    if (r < 0 || (r = field_integer(call->query, "limit", 1, PAGE_SIZE_MAX, &limit, err)) < 0 ||
        (r = field_integer(call->query, "next", 0, INT64_MAX, &before, err)) < 0)
        return r;

    autojson json_t *page = json_array();
    for (;;) {
        autofree_record struct sandbox_record record = {0};
        r = sandbox_record_before(call->api->registry.store, before, visible_key(call), all, &record, err);
        if (r <= 0 || (int64_t)json_array_size(page) == limit)
            break;
        if (json_array_append_new(page, describe_sandbox(&record)) < 0)
            return fail(err, -ENOMEM, "list the sandboxes");
        before = record.seq;
    }
    if (r < 0)
        return r;
    char token[24];
    if (r > 0 && format_string(token, sizeof(token), "%" PRId64, before))
        http_reply_header(call->exchange, "X-Next-Token", token);
    return call_reply_json(call, 200, move_pointer(page), err);
}

static int get_sandbox(struct call *call, struct error *err)
{
    autofree_record struct sandbox_record stored = {0};
    const struct sandbox *sandbox = call_sandbox(call);
    int r = sandbox ? 1 : sandbox_record_find(call->api->registry.store, call->sandbox_id, &stored, err);
    return r < 0 ? r : reply_with_sandbox(call, 200, sandbox ? &sandbox->record : &stored, NULL, err);
}

static json_t *describe_event(const char *sandbox, const struct event_row *row)
{
    return json_pack("{sI ss ss ss? so ss sO}", "seq", (json_int_t)row->seq, "time",
                     timestamp_format(row->time_ms).text, "type", row->type, "key",
                     row->actor.key[0] ? row->actor.key : NULL, "uid",
                     row->actor.has_uid ? json_integer(row->actor.uid) : json_null(), "sandbox", sandbox,
                     "detail", row->detail);
}

static int list_events(struct call *call, struct error *err)
{
    struct event_range range = {.until_ms = INT64_MAX, .limit = PAGE_SIZE_MAX};
    json_t *events;
    int r = field_integer(call->query, "after", 0, INT64_MAX, &range.after_seq, err);
    if (r < 0 || (r = events_list(call->api->registry.store, call->sandbox_id, &range, describe_event,
                                  &events, err)) < 0)
        return r;
    return call_reply_json(call, 200, events, err);
}

#define SANDBOXES "/berm/v1/sandboxes"
#define SANDBOX SANDBOXES "/{sandbox}"

const struct route BERM_ROUTES[] = {
    {"GET", "/berm/v1/info", ACCESS_READ, BODY_RAW, get_info, NULL},

    {"POST", SANDBOXES, ACCESS_ACT, BODY_JSON, create_sandbox, NULL},
    {"GET", SANDBOXES, ACCESS_READ, BODY_RAW, list_sandboxes, NULL},
    {"GET", SANDBOX, ACCESS_READ, BODY_RAW, get_sandbox, NULL},
    {"DELETE", SANDBOX, ACCESS_ACT, BODY_RAW, kill_and_reply, NULL},
    {"GET", SANDBOX "/events", ACCESS_READ, BODY_RAW, list_events, NULL},

    {"POST", SANDBOX "/commands", ACCESS_ACT, BODY_JSON, berm_start_command, NULL},
    {"GET", SANDBOX "/commands/{}", ACCESS_ACT, BODY_RAW, berm_read_command, NULL},
    {"POST", SANDBOX "/commands/{}/input", ACCESS_ACT, BODY_RAW, berm_send_input, NULL},
    {"POST", SANDBOX "/commands/{}/signal", ACCESS_ACT, BODY_JSON, berm_signal_command, NULL},
    {"POST", SANDBOX "/commands/{}/size", ACCESS_ACT, BODY_JSON, berm_resize_terminal, NULL},

    {"GET", SANDBOX "/files", ACCESS_ACT, BODY_RAW, berm_read_file, NULL},
    {"PUT", SANDBOX "/files", ACCESS_ACT, BODY_RAW, berm_write_file, NULL},
    {"GET", SANDBOX "/entries", ACCESS_ACT, BODY_RAW, berm_list_entries, NULL},

    {"GET", "/berm/v1/keys", ACCESS_ADMIN, BODY_RAW, berm_list_keys, NULL},
    {"POST", "/berm/v1/keys", ACCESS_ADMIN, BODY_JSON, berm_create_key, NULL},
    {"POST", "/berm/v1/keys/{}/tokens", ACCESS_ADMIN, BODY_JSON, berm_issue_token, NULL},
    {"POST", "/berm/v1/keys/{}/rotate", ACCESS_ADMIN, BODY_JSON, berm_rotate_key, NULL},
    {"DELETE", "/berm/v1/keys/{}", ACCESS_ADMIN, BODY_RAW, berm_revoke_key, NULL},

    {NULL, "/berm/v1/tools*", ACCESS_READ, BODY_RAW, NULL, "tools for agent frameworks"},
    {NULL, "/berm/v1/run", ACCESS_READ, BODY_RAW, NULL, "serverless runs"},
    {NULL, SANDBOX "/charges", ACCESS_READ, BODY_RAW, NULL, "budgets"},
    {0},
};
