/* E2B's control plane: one sandbox's life. */
#include "api/create.h"
#include "api/e2b/e2b.h"
#include "api/failure.h"
#include "api/fields.h"
#include "base/clock.h"

enum {
    FIRST_GENERATION_TIMEOUT_S = 15,
    DEFAULT_TIMEOUT_S = 300,
    MIB = 1 << 20,
};

#define CLIENT_ID "berm"

bool image_of_template(const char *template, char ret_image[NAME_SIZE])
{
    size_t length = strcspn(template, ":");
    const char *tag = template + length;
    if (*tag && !string_equal(tag, ":default"))
        length = strlen(template);
    return length < NAME_SIZE && format_string(ret_image, NAME_SIZE, "%.*s", (int)length, template);
}

static int reply_with_access(struct call *call, int status, const struct sandbox_record *record,
                             struct error *err)
{
    return call_reply_json(call, status,
                           json_pack("{ss ss ss ss ss ss}", "sandboxID", record->id, "templateID",
                                     record->image, "alias", record->image, "clientID", CLIENT_ID,
                                     "envdVersion", ENVD_VERSION, "envdAccessToken",
                                     registry_access_token(&call->api->registry, record->id).hex),
                           err);
}

static int reply_created(struct call *call, const struct sandbox_record *record, struct error *err)
{
    return reply_with_access(call, 201, record, err);
}

static int check_features(const json_t *body, struct error *err)
{
    if (!e2b_is_empty(json_object_get(body, "autoPause")) ||
        !e2b_is_empty(json_object_get(json_object_get(body, "autoResume"), "enabled")))
        return refuse_unbuilt("pause and resume", err);
    if (!e2b_is_empty(json_object_get(body, "volumeMounts")))
        return refuse_unbuilt("volumes", err);
    if (json_is_object(json_object_get(body, "mcp")))
        return refuse_unbuilt("E2B's MCP gateway", err);
    if (!e2b_is_empty(json_object_get(body, "iam")))
        return refuse_unbuilt("identity tokens", err);
    return 0;
}

static int create(struct call *call, int64_t timeout_s, struct error *err)
{
    const json_t *body = call->body;
    const char *template = NULL;
    json_t *network_fields = NULL;
    autojson json_t *network = NULL;
    int64_t cpus = 0, memory_mib = 0;
    int r = field_string(body, "templateID", &template, err);
    if (r < 0 || (r = field_integer(body, "timeout", 1, TIMEOUT_MS_MAX / 1000, &timeout_s, err)) < 0 ||
        (r = field_integer(body, "cpuCount", 1, UINT16_MAX, &cpus, err)) < 0 ||
        (r = field_integer(body, "memoryMB", 1, INT32_MAX, &memory_mib, err)) < 0 ||
        (r = check_features(body, err)) < 0 ||
        (r = field_object(body, "network", &network_fields, err)) < 0 ||
        (r = e2b_read_network(call, network_fields, &network, err)) < 0)
        return r;
    char image[NAME_SIZE];
    if (!template || !image_of_template(template, image))
        return refuse(err, -EINVAL, "'templateID' must name an image, in at most %d characters",
                      NAME_LENGTH_MAX);

    struct sandbox_request request = {
        .image = image,
        .millicpus = (uint32_t)cpus * 1000,
        .memory_bytes = (uint64_t)memory_mib * MIB,
        .timeout_ms = timeout_s * 1000,
        .variables = json_object_get(body, "envVars"),
        .metadata = json_object_get(body, "metadata"),
        .network = json_object_size(network) > 0 ? network : NULL,
    };
    return create_and_reply(call, request, reply_created, err);
}

int e2b_create(struct call *call, struct error *err)
{
    return create(call, FIRST_GENERATION_TIMEOUT_S, err);
}

int e2b_create_v2(struct call *call, struct error *err)
{
    return create(call, DEFAULT_TIMEOUT_S, err);
}

static int change_timeout(struct call *call, const char *field, int64_t timeout_s, bool may_shorten,
                          struct sandbox **ret_sandbox, struct error *err)
{
    int r = field_integer(call->body, field, 0, TIMEOUT_MS_MAX / 1000, &timeout_s, err);
    if (r < 0 || (r = call_running_sandbox(call, ret_sandbox, err)) < 0)
        return r;
    if (timeout_s < 0)
        return refuse(err, -EINVAL, "'%s' is missing", field);
    if (!may_shorten && clock_wall_ms() + timeout_s * 1000 <= (*ret_sandbox)->record.deadline_ms)
        return 0;
    return sandbox_set_timeout(*ret_sandbox, timeout_s * 1000, &call->actor, err);
}

int e2b_connect(struct call *call, struct error *err)
{
    struct sandbox *sandbox;
    int r = change_timeout(call, "timeout", DEFAULT_TIMEOUT_S, false, &sandbox, err);
    if (r < 0 || (r = call_record(call, "sandbox.connect", json_object(), err)) < 0)
        return r;
    return reply_with_access(call, 200, &sandbox->record, err);
}

int e2b_set_timeout(struct call *call, struct error *err)
{
    struct sandbox *sandbox;
    int r = change_timeout(call, "timeout", -1, true, &sandbox, err);
    return r < 0 ? r : call_reply_empty(call, err);
}

int e2b_refresh(struct call *call, struct error *err)
{
    struct sandbox *sandbox;
    int r = change_timeout(call, "duration", FIRST_GENERATION_TIMEOUT_S, false, &sandbox, err);
    return r < 0 ? r : call_reply_empty(call, err);
}

json_t *e2b_describe(const struct sandbox_record *record)
{
    const struct limits *limits = &record->limits;
    return json_pack("{ss ss ss ss ss ss ss ss sI sI sI sO s[] sn sn}", "sandboxID", record->id, "templateID",
                     record->image, "alias", record->image, "clientID", CLIENT_ID, "envdVersion",
                     ENVD_VERSION, "state", "running", "startedAt", timestamp_format(record->started_ms).text,
                     "endAt", timestamp_format(record->deadline_ms).text, "cpuCount",
                     (json_int_t)(limits->millicpus + 999) / 1000, "memoryMB",
                     (json_int_t)(limits->memory_bytes / MIB), "diskSizeMB",
                     (json_int_t)(limits->disk_bytes / MIB), "metadata", record->metadata, "volumeMounts",
                     "pausedRetentionSeconds", "expiresAt");
}

int e2b_get(struct call *call, struct error *err)
{
    struct sandbox *sandbox;
    int r = call_running_sandbox(call, &sandbox, err);
    if (r < 0)
        return r;
    autojson json_t *detail = e2b_describe(&sandbox->record);
    json_t *more =
        json_pack("{s{ss sb} ss*}", "lifecycle", "onTimeout", "kill", "autoResume", false, "envdAccessToken",
                  call->key.role == ROLE_VIEWER ? NULL : sandbox->access_token.hex);
    if (json_object_update_new(detail, more) < 0 ||
        json_object_update_new(detail,
                               e2b_describe_network(&sandbox->record, call->key.role != ROLE_VIEWER)) < 0)
        return fail(err, -ENOMEM, "describe the sandbox");
    return call_reply_json(call, 200, move_pointer(detail), err);
}
