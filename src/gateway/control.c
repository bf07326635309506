#include "gateway/control.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/socket.h>

#include "base/log.h"
#include "gateway/secret_requests.h"
#include "gateway/tenant.h"
#include "wire/packet_link.h"

static void refresh_policy(struct gateway *gateway, struct cached_policy *policy)
{
    bool was_read = policy->usable || policy->status != 0;
    enum policy_change change = policy_cache_refresh(policy);
    if (change == POLICY_UNCHANGED)
        return;
    if (policy->status != 0)
        log_line("policy \"%s\" %s: %s", policy->name,
                 policy->usable ? "stays as it was, since its file has a mistake" : "allows no egress",
                 policy->mistake.message);

    struct tenant *tenant;
    LIST_FOREACH (tenant, &gateway->tenants, entry) {
        if (tenant->policy != policy || !was_read || !tenant->listener)
            continue;
        if (change == POLICY_REJECTED) {
            report_event(tenant, "policy.rejected",
                         json_pack("{so}", "message", json_lossy_string(policy->mistake.message)));
        } else {
            report_event(tenant, "policy.reload", json_object());
            tenant_judge_again(tenant);
        }
    }
}

/* One that no sandbox uses is followed too, or a mistake in its file would bring back rules long withdrawn.
 */
void control_refresh_policies(struct gateway *gateway)
{
    for (struct cached_policy *policy = LIST_FIRST(&gateway->policies), *next; policy; policy = next) {
        next = LIST_NEXT(policy, entry);
        refresh_policy(gateway, policy);
        if (policy->users == 0 && !policy->usable)
            policy_cache_drop(policy);
    }
}

static const char *text_of(const json_t *packet, const char *name)
{
    const char *text = json_string_member(packet, name);
    return text ? text : "";
}

static void detach(struct tenant *tenant)
{
    (void)unlinkat(tenant->gateway->names_directory, tenant->id, 0);
    tenant_free(tenant);
}

/* If the new narrowing cannot be put in force, the old one must not stay. */
static int attach(struct gateway *gateway, const json_t *packet, json_t **ret_result, struct error *err)
{
    const char *key = text_of(packet, "key");
    const char *policy = text_of(packet, "policy");
    struct tenant *tenant = tenant_find(gateway, text_of(packet, "sandbox"));
    int r = tenant ? 0 : tenant_new(gateway, text_of(packet, "sandbox"), key, policy, &tenant, err);
    if (r < 0)
        return r;
    narrowing_free(&tenant->narrowing);
    const json_t *network = json_object_get(packet, "network");
    r = string_equal(tenant->key->name, key) && string_equal(tenant->policy->name, policy)
            ? narrowing_parse(json_is_null(network) ? NULL : network, &tenant->narrowing, err)
            : refuse(err, -EINVAL, "a sandbox keeps its key and its policy");
    if (r < 0) {
        tenant_free(tenant);
        return r;
    }
    tenant->confirmed = true;
    refresh_policy(gateway, tenant->policy);
    tenant_judge_again(tenant);
    *ret_result = json_pack("{sb}", "has_sockets", tenant->listener && tenant->dns_socket);
    return 0;
}

static void forget_unconfirmed(struct gateway *gateway)
{
    for (struct tenant *tenant = LIST_FIRST(&gateway->tenants), *next; tenant; tenant = next) {
        next = LIST_NEXT(tenant, entry);
        if (!tenant->confirmed)
            detach(tenant);
    }
    /* These belong to sandboxes that ended while no gateway ran. */
    struct dirent **entries = NULL;
    int count = scandirat(gateway->names_directory, ".", &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        if (is_sandbox_id(entries[i]->d_name) && !tenant_find(gateway, entries[i]->d_name))
            (void)unlinkat(gateway->names_directory, entries[i]->d_name, 0);
        free(entries[i]);
    }
    free((void *)entries);
}

static int serve(struct gateway *gateway, json_t *packet, int *fd, json_t **ret_result, struct error *err)
{
    const char *type = text_of(packet, "type");
    const char *secret_verb = after_prefix(type, "secret.");
    if (secret_verb)
        return serve_secret_request(&gateway->vault, secret_verb, packet, ret_result, err);
    if (string_equal(type, "attach"))
        return attach(gateway, packet, ret_result, err);
    if (string_equal(type, "ping"))
        return 0;
    if (string_equal(type, "synced")) {
        forget_unconfirmed(gateway);
        return 0;
    }

    struct tenant *tenant = tenant_find(gateway, text_of(packet, "sandbox"));
    if (string_equal(type, "socket"))
        return tenant ? tenant_take_socket(tenant, move_fd(fd), err)
                      : refuse(err, -ENOENT, "the sandbox is not attached");
    if (!string_equal(type, "detach"))
        return refuse(err, -EINVAL, "the gateway knows no such request");
    if (tenant)
        detach(tenant);
    return 0;
}

static void on_packet(void *owner, json_t *packet, int *fd)
{
    struct gateway *gateway = owner;
    struct error err;
    autojson json_t *result = NULL;
    int r = serve(gateway, packet, fd, &result, &err);
    json_t *id = json_object_get(packet, "id");
    if (id)
        packet_link_send(gateway->server,
                         json_pack("{ss sO si sO? so*}", "type", "reply", "id", id, "code", -r, "result",
                                   result, "message", r < 0 ? json_lossy_string(err.message) : NULL),
                         -1);
}

/* Sandboxes keep the rights that they have. */
static void on_closed(void *owner)
{
    struct gateway *gateway = owner;
    packet_link_free(move_pointer(gateway->server));
}

void control_on_connection(evutil_socket_t listener, short events, void *context)
{
    static const struct packet_callbacks callbacks = {on_packet, on_closed};
    struct gateway *gateway = context;
    int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0)
        return;
    on_closed(gateway);
    gateway->server = packet_link_new(gateway->loop, socket, &callbacks, gateway);
    if (!gateway->server)
        return;
    struct tenant *tenant;
    LIST_FOREACH (tenant, &gateway->tenants, entry)
        tenant->confirmed = false;
    packet_link_send(gateway->server,
                     json_pack("{ss ss}", "type", "hello", "ca", buffer_string(&gateway->trusted)), -1);
    report_backlog(gateway);
}
