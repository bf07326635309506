#include "sandbox/gateway_events.h"

#include "base/log.h"

static const struct {
    const char *type;
    bool has_sandbox;
} KINDS[] = {
    {"egress.denied", true},   {"egress.allowed", true}, {"egress.unrecorded", true}, {"policy.reload", true},
    {"policy.rejected", true}, {"secret.set", false},    {"secret.delete", false},
};

void gateway_event_record(struct store *store, const char *sandbox, const char *type, json_t *detail)
{
    size_t kind = 0;
    while (kind < COUNT_OF(KINDS) && !string_equal(KINDS[kind].type, type))
        kind++;
    if (kind == COUNT_OF(KINDS) || KINDS[kind].has_sandbox != (sandbox != NULL) ||
        (sandbox && !is_sandbox_id(sandbox))) {
        log_line("the gateway sent an event that is not one of its own: %.50s", type);
        return;
    }
    const json_t *uid = json_object_get(detail, "uid");
    struct actor actor = {.has_uid = !sandbox && json_is_integer(uid), .uid = (uid_t)json_integer_value(uid)};
    event_note(store, type, &actor, sandbox, json_incref(detail));
}
