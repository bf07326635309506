#include "api/failure.h"

#include "api/berm/berm.h"
#include "api/e2b/connect.h"
#include "base/clock.h"
#include "base/log.h"

struct verdict {
    int code;
    int status;
    const char *error_code;
    const char *connect_code;
};

/* The last is for all others. */
static const struct verdict VERDICTS[] = {
    {EINVAL, 400, "invalid_argument", "invalid_argument"},
    {EISDIR, 400, "invalid_argument", "invalid_argument"},
    {ENOTDIR, 400, "invalid_argument", "invalid_argument"},
    {ELOOP, 400, "invalid_argument", "invalid_argument"},
    {ENAMETOOLONG, 400, "invalid_argument", "invalid_argument"},
    {EXDEV, 400, "invalid_argument", "invalid_argument"},
    {ENXIO, 400, "invalid_argument", "invalid_argument"},
    {EOPNOTSUPP, 400, "invalid_argument", "invalid_argument"},
    {AGENT_COMMAND_NOT_FOUND, 400, "command_not_found", "invalid_argument"},
    {AGENT_NOT_EXECUTABLE, 400, "not_executable", "invalid_argument"},
    {NOT_AUTHENTICATED, 401, "unauthenticated", "unauthenticated"},
    {AGENT_UNKNOWN_USER, 401, "unknown_user", "unauthenticated"},
    {NOT_ALLOWED_BY_ROLE, 403, "forbidden", "permission_denied"},
    {EPERM, 403, "forbidden", "permission_denied"},
    {EACCES, 403, "forbidden", "permission_denied"},
    {EROFS, 403, "forbidden", "permission_denied"},
    {ENOENT, 404, "not_found", "not_found"},
    {ESRCH, 404, "not_found", "not_found"},
    {WRONG_METHOD, 405, "method_not_allowed", "unimplemented"},
    {EEXIST, 409, "already_exists", "already_exists"},
    {ENOTEMPTY, 409, "conflict", "failed_precondition"},
    {EBUSY, 409, "conflict", "failed_precondition"},
    {EPIPE, 409, "conflict", "failed_precondition"},
    {ECANCELED, 409, "conflict", "aborted"},
    {AGENT_READER_STALLED, 409, "fell_behind", "aborted"},
    {SANDBOX_GONE, 410, "sandbox_ended", "unavailable"},
    {E2BIG, 413, "too_large", "invalid_argument"},
    {WRONG_MEDIA_TYPE, 415, "unsupported_media_type", "invalid_argument"},
    {EAGAIN, 429, "busy", "resource_exhausted"},
    {AGENT_OUT_OF_PROCESSES, 429, "process_limit", "resource_exhausted"},
    {EUCLEAN, 500, "invalid_policy", "internal"},
    {ENOSYS, 501, "not_implemented", "unimplemented"},
    {GATEWAY_ABSENT, 503, "gateway_unavailable", "unavailable"},
    {GATEWAY_SILENT, 504, "gateway_timeout", "deadline_exceeded"},
    {ETIMEDOUT, 504, "agent_timeout", "deadline_exceeded"},
    {ETIME, 504, "timeout", "deadline_exceeded"},
    {ENOSPC, 507, "no_space", "resource_exhausted"},
    {EFBIG, 507, "no_space", "resource_exhausted"},
    {EDQUOT, 507, "host_full", "resource_exhausted"},
    {EIO, 500, "internal", "internal"},
};

int refuse_with_reason(struct call *call, int code, struct reason reason, struct error *err)
{
    call->reason = reason;
    return refuse(err, code, "%s", reason.message);
}

int refuse_unbuilt(const char *feature, struct error *err)
{
    return refuse(err, -ENOSYS, "this version of berm does not have %s", feature);
}

int explain_agent_failure(struct call *call, int code, const char *message, struct error *err)
{
    const struct sandbox *sandbox = call_sandbox(call);
    if (sandbox && code == -AGENT_ROOT_FORBIDDEN)
        return refuse_with_reason(
            call, -EPERM, reason_policy_refuses(sandbox->record.policy, "root", "false", "%s", message), err);
    if (sandbox && code == -AGENT_OUT_OF_PROCESSES)
        return refuse_with_reason(call, code, reason_limit_reached(&sandbox->record, LIMIT_PROCESSES), err);
    if (sandbox && code == -ENOSPC) {
        call->reason = reason_limit_reached(&sandbox->record, LIMIT_DISK);
        return refuse(err, code, "%.500s; %s", message, call->reason.message);
    }
    /* The agent has no say in what only the server can judge. */
    bool reserved = code == -NOT_AUTHENTICATED || code == -NOT_ALLOWED_BY_ROLE || code == -EDQUOT ||
                    code == -EUCLEAN || code == -GATEWAY_ABSENT || code == -GATEWAY_SILENT;
    return refuse(err, reserved ? -EIO : code, "%s", message);
}

/* Says when and why the call's sandbox ended. */
static void describe_ending(struct call *call, struct error *err)
{
    autofree_record struct sandbox_record stored = {0};
    const struct sandbox *sandbox = call_sandbox(call);
    const struct sandbox_record *record = sandbox ? &sandbox->record : &stored;
    /* The SDKs look for the words "was not found". */
    const char *opening = "The sandbox was not found";
    if (!sandbox && sandbox_record_find(call->api->registry.store, call->sandbox_id, &stored, err) <= 0)
        error_set(err, "%s", opening);
    else if (record->state == SANDBOX_ENDED)
        error_set(err, "%s: %s ended at %s: %s", opening, record->id, timestamp_format(record->ended_ms).text,
                  record->reason.message);
    else
        error_set(err, "%s: %s is ending%s%s", opening, record->id, record->reason.code[0] ? ": " : "",
                  record->reason.message);
    call->reason = record->reason;
}

static bool is_berm_route(const struct call *call)
{
    return after_prefix(http_request_of(call->exchange)->path, "/berm/");
}

static json_t *error_object(const struct call *call, const struct verdict *verdict, const char *message)
{
    json_t *object = json_pack("{si so}", "code", verdict->status, "message", json_lossy_string(message));
    /* Clients compare envd's errors whole. */
    if (!call->envd)
        (void)json_object_set_new(object, "error_code", json_string(verdict->error_code));
    if (call->reason.code[0])
        (void)json_object_set_new(object, "reason", reason_to_json(&call->reason));
    return object;
}

static int send_failure(struct call *call, const struct verdict *verdict, const char *message,
                        struct error *err)
{
    bool begun = http_reply_begun(call->exchange);
    bool gone = verdict->code == SANDBOX_GONE;
    if (call->dialect == DIALECT_BERM_STREAM && begun)
        return gone ? berm_stream_end_with_sandbox(call, err)
                    : berm_stream_fail(call, error_object(call, verdict, message), err);
    if (call->dialect == DIALECT_CONNECT_STREAM && !gone)
        return connect_end_stream(call, verdict->connect_code, message, err);
    /* Without the words "was not found", the SDKs ask /health, and then report a kill in mid-call with this.
     */
    if (call->dialect == DIALECT_CONNECT_STREAM && begun)
        return connect_end_stream(call, verdict->connect_code,
                                  call->reason.code[0] ? call->reason.message : "the sandbox has ended", err);
    if (begun)
        return -EPIPE;

    if (verdict->status == 429)
        http_reply_header(call->exchange, "Retry-After", "1");
    if (call->dialect == DIALECT_CONNECT_UNARY && !gone)
        return call_reply_json(
            call, verdict->status,
            json_pack("{ss so}", "code", verdict->connect_code, "message", json_lossy_string(message)), err);
    return call_reply_json(call, verdict->status, error_object(call, verdict, message), err);
}

void call_fail(struct call *call, int code, const struct error *err)
{
    if (call->over)
        return;
    const struct verdict *known = VERDICTS;
    while (known->code != -code && known != &VERDICTS[COUNT_OF(VERDICTS) - 1])
        known++;
    struct verdict verdict = *known;
    struct error cause = *err;

    if (code == -SANDBOX_GONE) {
        describe_ending(call, &cause);
        if (!is_berm_route(call))
            verdict.status = call->envd ? 502 : 404;
    } else if (call->reason.code[0]) {
        event_note(call->api->registry.store, "refusal", &call->actor,
                   call->sandbox_id[0] ? call->sandbox_id : NULL,
                   json_pack("{so}", "reason", reason_to_json(&call->reason)));
    }
    /* To a client of berm's own, 401 means a bad key. */
    if (code == -AGENT_UNKNOWN_USER && !call->envd)
        verdict.status = 400;
    if (verdict.status == 500)
        log_line("%s %.100s: %s", http_request_of(call->exchange)->method,
                 http_request_of(call->exchange)->path, cause.message);

    struct error ignored;
    if (send_failure(call, &verdict, cause.message, &ignored) < 0)
        call_abort(call);
}
