/* E2B's control plane: a sandbox's metrics and logs. */
#include "api/e2b/e2b.h"
#include "api/fields.h"
#include "base/clock.h"

enum {
    FRESH_SAMPLE_MS = 1000,
    LOG_LINES_MAX = 1000,
};

static json_t *describe_sample(const struct sandbox *sandbox, const struct sample *sample)
{
    const struct limits *limits = &sandbox->record.limits;
    return json_pack("{ss sI sI sf sI sI sI sI sI}", "timestamp", timestamp_format(sample->time_ms).text,
                     "timestampUnix", (json_int_t)(sample->time_ms / 1000), "cpuCount",
                     (json_int_t)sandbox->meter.latest.cpu_count, "cpuUsedPct", sample->cpu_percent,
                     "memUsed", (json_int_t)sample->memory_used, "memTotal", (json_int_t)limits->memory_bytes,
                     "memCache", (json_int_t)sample->memory_cache, "diskUsed", (json_int_t)sample->disk_used,
                     "diskTotal", (json_int_t)limits->disk_bytes);
}

static int reply_with_metrics(struct call *call, struct error *err)
{
    int64_t start = 0, end = INT64_MAX;
    struct sandbox *sandbox;
    int r = field_integer(call->query, "start", 0, INT64_MAX, &start, err);
    if (r < 0 || (r = field_integer(call->query, "end", 0, INT64_MAX, &end, err)) < 0 ||
        (r = call_running_sandbox(call, &sandbox, err)) < 0)
        return r;
    struct meter *meter = &sandbox->meter;
    meter_sample(meter, sandbox->record.started_ms, clock_wall_ms(), FRESH_SAMPLE_MS);

    const struct sample *samples = (const struct sample *)meter->samples.data;
    for (size_t i = 0; r == 0 && i < meter->samples.length / sizeof(*samples); i++)
        if (samples[i].time_ms / 1000 >= start && samples[i].time_ms / 1000 <= end)
            r = call_add_element(call, "[", describe_sample(sandbox, &samples[i]), err);
    return r < 0 ? r : call_end_array(call, "[", "]", err);
}

int e2b_metrics(struct call *call, struct error *err)
{
    struct sandbox *sandbox;
    int r = call_running_sandbox(call, &sandbox, err);
    if (r < 0)
        return r;
    sandbox_measure(sandbox, false);
    call_await(call, sandbox, AWAIT_READING, reply_with_metrics);
    return 0;
}

static json_t *compact_text(const json_t *value)
{
    autofree_buffer struct buffer text = {0};
    append_json(&text, value);
    return text.failed ? NULL : json_string(buffer_string(&text));
}

/* An event with a reason is a warning, and its message is the reason's. */
static json_t *describe_entry(const char *sandbox, const struct event_row *row)
{
    const char *reason = json_string_member(json_object_get(row->detail, "reason"), "message");
    return json_pack("{ss ss ss s{ss ss so}}", "timestamp", timestamp_format(row->time_ms).text, "level",
                     reason ? "warn" : "info", "message", reason ? reason : row->type, "fields", "logger",
                     "berm", "event", row->type, "detail", compact_text(row->detail));
}

static json_t *describe_line(const char *sandbox, const struct event_row *row)
{
    autojson json_t *line = describe_entry(sandbox, row);
    autojson json_t *fields = json_incref(json_object_get(line, "fields"));
    if (json_object_del(line, "fields") < 0 || json_object_update(line, fields) < 0)
        return NULL;
    return json_pack("{sO so}", "timestamp", json_object_get(line, "timestamp"), "line", compact_text(line));
}

int e2b_logs(struct call *call, struct error *err)
{
    struct store *store = call->api->registry.store;
    struct event_range range = {.until_ms = INT64_MAX, .limit = LOG_LINES_MAX};
    autojson json_t *lines = NULL;
    autojson json_t *entries = NULL;
    int r = field_integer(call->query, "start", 0, INT64_MAX, &range.from_ms, err);
    if (r < 0 || (r = field_integer(call->query, "limit", 0, LOG_LINES_MAX, &range.limit, err)) < 0 ||
        (r = events_list(store, call->sandbox_id, &range, describe_line, &lines, err)) < 0 ||
        (r = events_list(store, call->sandbox_id, &range, describe_entry, &entries, err)) < 0)
        return r;
    return call_reply_json(call, 200, json_pack("{sO sO}", "logs", lines, "logEntries", entries), err);
}

int e2b_logs_v2(struct call *call, struct error *err)
{
    if (query_string(call, "search", NULL) || query_string(call, "level", NULL))
        return refuse(err, -ENOSYS, "this version of berm does not filter logs by 'search' or 'level'");
    struct event_range range = {.until_ms = INT64_MAX, .limit = LOG_LINES_MAX};
    range.newest_first = string_equal(query_string(call, "direction", "forward"), "backward");
    json_t *entries;
    int r = field_integer(call->query, "cursor", 0, INT64_MAX,
                          range.newest_first ? &range.until_ms : &range.from_ms, err);
    if (r < 0 || (r = field_integer(call->query, "limit", 0, LOG_LINES_MAX, &range.limit, err)) < 0 ||
        (r = events_list(call->api->registry.store, call->sandbox_id, &range, describe_entry, &entries,
                         err)) < 0)
        return r;
    return call_reply_json(call, 200, json_pack("{so}", "logs", entries), err);
}
