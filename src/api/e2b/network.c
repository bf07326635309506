/* E2B's network options. They can only narrow the policy. */
#include "api/e2b/e2b.h"
#include "api/failure.h"
#include "api/fields.h"

#define INTERNET_FIELD "allow_internet_access"

bool e2b_is_empty(const json_t *value)
{
    return !value || json_is_null(value) || json_is_false(value) ||
           (json_is_array(value) && json_array_size(value) == 0) ||
           (json_is_object(value) && json_object_size(value) == 0);
}

static bool is_one_of(const char *name, const char *const *names)
{
    while (*names && !string_equal(*names, name))
        names++;
    return *names != NULL;
}

/* For a field that is no part of the narrowing. An unknown one may be a guard, whatever its value. */
static int check_other_field(struct call *call, const char *name, const json_t *value, struct error *err)
{
    static const char *const ingress[] = {"exposeLocalhostPorts", "httpsPorts", "maskRequestHost", NULL};
    /* Public traffic is E2B's default, and asks for nothing until a preview is. The gateway answers every
     * lookup itself, so no other server is ever asked. */
    static const char *const harmless[] = {"allowPublicTraffic", "dnsServers", NULL};
    if (is_one_of(name, harmless))
        return 0;
    if (is_one_of(name, ingress))
        return e2b_is_empty(value)
                   ? 0
                   : refuse(err, -ENOSYS,
                            "this version of berm does not have previews, which network.%s needs", name);
    if (!string_equal(name, "egressProxy"))
        return refuse(err, -ENOSYS, "this version of berm does not have network.%.50s", name);
    if (e2b_is_empty(value))
        return 0;
    const struct sandbox *sandbox = call_sandbox(call);
    return refuse_with_reason(
        call, -EPERM,
        reason_policy_refuses(sandbox ? sandbox->record.policy : call->key.policy, "egress", "",
                              "network.egressProxy would carry traffic past the egress rules"),
        err);
}

int e2b_read_network(struct call *call, json_t *fields, json_t **ret_network, struct error *err)
{
    static const char *const narrowing[] = {"allowOut", "denyOut", "rules", INTERNET_FIELD, NULL};
    autojson json_t *network = json_object();
    const char *name;
    json_t *value;
    json_object_foreach (fields, name, value) {
        if (json_is_null(value))
            continue;
        int r = 0;
        if (!is_one_of(name, narrowing))
            r = check_other_field(call, name, value, err);
        else if (json_object_set(network, name, value) < 0)
            r = fail(err, -ENOMEM, "read the network options");
        if (r < 0)
            return r;
    }

    /* A create has this beside `network`. If it is in both places, a denial in either holds. */
    json_t *internet = json_object_get(call->body, INTERNET_FIELD);
    bool denied = json_is_false(json_object_get(network, INTERNET_FIELD));
    if (!network || (internet && !json_is_null(internet) && !denied &&
                     json_object_set(network, INTERNET_FIELD, internet) < 0))
        return fail(err, -ENOMEM, "read the network options");
    *ret_network = move_pointer(network);
    return 0;
}

json_t *e2b_describe_network(const struct sandbox_record *record, bool with_values)
{
    autojson json_t *network = !record->network ? json_object()
                               : with_values    ? json_copy(record->network)
                                                : network_without_values(record->network);
    if (!network)
        return NULL;
    (void)json_object_del(network, INTERNET_FIELD);
    return json_pack("{sO? sO*}", "allowInternetAccess", json_object_get(record->network, INTERNET_FIELD),
                     "network", json_object_size(network) > 0 ? network : NULL);
}

static int on_in_force(struct call *call, int code, const char *message, json_t *result, struct error *err)
{
    /* With no gateway there are no connections, and the next one is given the stored rules. */
    if (code == 0 || code == -GATEWAY_ABSENT)
        return call_reply_empty(call, err);
    return refuse(err, code, "the rules are stored, but may not be in force yet: %s", message);
}

int e2b_update_network(struct call *call, struct error *err)
{
    autojson json_t *network = NULL;
    struct sandbox *sandbox;
    int r = call_running_sandbox(call, &sandbox, err);
    if (r < 0 || (r = e2b_read_network(call, call->body, &network, err)) < 0 ||
        (r = sandbox_set_network(sandbox, network, &call->actor, &call->reason, err)) < 0)
        return r;
    call_ping_gateway(call, GATEWAY_PATIENCE_MS, on_in_force);
    return 0;
}
