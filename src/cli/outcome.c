#include "cli/outcome.h"

#include "base/clock.h"
#include "cli/print.h"

struct outcome outcome_begin(bool json)
{
    return (struct outcome){.status = STATUS_BERM_FAILED, .json = json, .started_ms = clock_boot_ms()};
}

void outcome_set_sandbox(struct outcome *outcome, const json_t *sandbox)
{
    const char *id = json_string_member(sandbox, "id");
    copy_string(outcome->sandbox, sizeof(outcome->sandbox), id ? id : "");
    const char *tier = json_string_member(sandbox, "tier");
    copy_string(outcome->tier, sizeof(outcome->tier), tier ? tier : "");
}

static int status_for_reason(const char *code)
{
    static const struct {
        const char *code;
        int status;
    } statuses[] = {
        {"timeout", STATUS_TIME_LIMIT},
        {"lifetime", STATUS_TIME_LIMIT},
        {"command_timeout", STATUS_TIME_LIMIT},
        {"memory_limit", STATUS_CEILING},
        {"process_limit", STATUS_CEILING},
        {"disk_limit", STATUS_CEILING},
        {"killed", STATUS_CEILING},
        {"finished", STATUS_CEILING},
    };
    for (size_t i = 0; code && i < COUNT_OF(statuses); i++)
        if (string_equal(code, statuses[i].code))
            return statuses[i].status;
    return STATUS_BERM_FAILED;
}

/* The member if it is an integer in the range, else -1. */
static int member_within(const json_t *object, const char *name, int min, int max)
{
    const json_t *member = json_object_get(object, name);
    json_int_t value = json_integer_value(member);
    return json_is_integer(member) && value >= min && value <= max ? (int)value : -1;
}

void outcome_set_end(struct outcome *outcome, const json_t *end)
{
    int signal = member_within(end, "signal", 1, 127);
    int status = signal > 0 ? STATUS_SIGNAL_BASE + signal : member_within(end, "exit_code", 0, 255);
    json_t *reason = json_object_get(end, "reason");
    json_t *denials = json_object_get(end, "denials");
    json_decref(outcome->denials);
    outcome->denials = json_is_array(denials) ? json_incref(denials) : NULL;
    if (json_is_object(reason)) {
        json_decref(outcome->reason);
        outcome->reason = json_incref(reason);
        outcome->status = status == 0 ? 0 : status_for_reason(json_string_member(reason, "code"));
    } else if (status >= 0) {
        outcome->status = status;
    } else {
        outcome_set_failure(outcome, NULL, "the server did not say how the command ended", NULL);
    }
}

void outcome_set_failure(struct outcome *outcome, const char *code, const char *message, const json_t *cause)
{
    if (!code || !*code)
        code = "client_error";
    /* Why a sandbox once ended is not why this call failed. */
    const char *cause_code = string_equal(code, "sandbox_ended") ? NULL : json_string_member(cause, "code");
    outcome->status = string_equal(code, "command_not_found") ? STATUS_NOT_FOUND
                      : string_equal(code, "not_executable")  ? STATUS_NOT_EXECUTABLE
                                                              : status_for_reason(cause_code);
    if (cause_code)
        code = cause_code;
    json_decref(outcome->reason);
    outcome->reason = json_pack("{so ss? ss? so}", "code", json_lossy_string(code), "rule",
                                json_string_member(cause, "rule"), "limit",
                                json_string_member(cause, "limit"), "message", json_lossy_string(message));
}

static int print_object(const struct outcome *outcome, struct error *err)
{
    autojson json_t *object = json_pack(
        "{si so so sO? so? sI sn so}", "exit_code", outcome->status, "stdout",
        capture_to_json(&outcome->stdout_capture), "stderr", capture_to_json(&outcome->stderr_capture),
        "reason", outcome->reason, "tier", outcome->tier[0] ? json_lossy_string(outcome->tier) : NULL,
        "duration_ms", (json_int_t)(clock_boot_ms() - outcome->started_ms), "cost_usd", "denials",
        outcome->denials ? json_incref(outcome->denials) : json_array());
    return print_json(object, err);
}

static void print_denials(const json_t *denials, const char *sandbox)
{
    bool lacks_rule = false;
    for (size_t i = 0; i < json_array_size(denials); i++) {
        const json_t *reason = json_object_get(json_array_get(denials, i), "reason");
        const char *message = json_string_member(reason, "message"),
                   *rule = json_string_member(reason, "rule");
        if (message)
            complain("%s", message);
        lacks_rule |= rule && after_prefix(rule, "egress") && !strstr(rule, ".secrets");
    }
    if (lacks_rule)
        complain("for a patch that would allow this, run `berm policy suggest %s`; for pip, npm and apt, "
                 "`berm policy suggest --registries`",
                 sandbox);
}

int outcome_finish(struct outcome *outcome)
{
    struct error err;
    const char *message = json_string_member(outcome->reason, "message");
    if (!outcome->json)
        print_denials(outcome->denials, outcome->sandbox);
    if (!outcome->json && message)
        complain("%s", message);
    if (outcome->json && print_object(outcome, &err) < 0) {
        complain("%s", err.message);
        outcome->status = STATUS_BERM_FAILED;
    }
    json_decref(move_pointer(outcome->reason));
    json_decref(move_pointer(outcome->denials));
    capture_free(&outcome->stdout_capture);
    capture_free(&outcome->stderr_capture);
    return outcome->status;
}
