#include "gateway/tenant.h"

#include <sys/socket.h>

#include "base/file.h"
#include "gateway/dns.h"
#include "gateway/flow.h"

enum {
    CONNECTION_DESCRIPTORS = 2,
    TENANT_DESCRIPTORS = 2 + RESERVED_CONNECTIONS * CONNECTION_DESCRIPTORS,
    ACCEPTS_IN_TURN = 16,
};

struct tenant *tenant_find(const struct gateway *gateway, const char *id)
{
    struct tenant *tenant;
    LIST_FOREACH (tenant, &gateway->tenants, entry)
        if (string_equal(tenant->id, id))
            break;
    return tenant;
}

static struct key_load *join_key(struct gateway *gateway, const char *name)
{
    struct key_load *key;
    LIST_FOREACH (key, &gateway->key_loads, entry)
        if (string_equal(key->name, name))
            break;
    if (!key && (key = calloc(1, sizeof(*key)))) {
        copy_string(key->name, sizeof(key->name), name);
        LIST_INSERT_HEAD(&gateway->key_loads, key, entry);
    }
    if (key)
        key->tenants++;
    return key;
}

int tenant_new(struct gateway *gateway, const char *id, const char *key, const char *policy,
               struct tenant **ret_tenant, struct error *err)
{
    if (!is_sandbox_id(id) || !is_valid_name(key) || !is_valid_name(policy))
        return refuse(err, -EINVAL, "the gateway was sent a malformed id, key or policy name");
    if (gateway->free_descriptors < TENANT_DESCRIPTORS)
        return refuse(
            err, -EAGAIN,
            "the gateway has no descriptors left for another sandbox; raise berm's limit on open files");
    struct tenant *tenant = calloc(1, sizeof(*tenant));
    if (!tenant)
        return fail(err, -ENOMEM, "attach a sandbox");
    tenant->gateway = gateway;
    copy_string(tenant->id, sizeof(tenant->id), id);
    tenant->names = (struct names){.directory = gateway->names_directory, .file_name = tenant->id};
    LIST_INSERT_HEAD(&gateway->tenants, tenant, entry);
    gateway->free_descriptors -= TENANT_DESCRIPTORS;

    tenant->key = join_key(gateway, key);
    tenant->policy = policy_cache_entry(&gateway->policies, policy);
    if (tenant->policy)
        tenant->policy->users++;
    int r = tenant->key && tenant->policy ? names_load(&tenant->names, err)
                                          : fail(err, -ENOMEM, "attach a sandbox");
    if (r < 0)
        tenant_free(tenant);
    else
        *ret_tenant = tenant;
    return r;
}

static void close_socket(struct event **event)
{
    if (!*event)
        return;
    autoclose int socket = event_get_fd(*event);
    event_free(move_pointer(*event));
    (void)socket;
}

void tenant_free(struct tenant *tenant)
{
    for (struct flow *flow = LIST_FIRST(&tenant->flows), *next; flow; flow = next) {
        next = LIST_NEXT(flow, entry);
        flow_cut(flow);
    }
    close_socket(&tenant->listener);
    close_socket(&tenant->dns_socket);
    report_finish(tenant);
    names_free(&tenant->names);
    narrowing_free(&tenant->narrowing);
    if (tenant->policy)
        tenant->policy->users--;
    if (tenant->key && --tenant->key->tenants == 0) {
        LIST_REMOVE(tenant->key, entry);
        free(tenant->key);
    }
    tenant->gateway->free_descriptors += TENANT_DESCRIPTORS;
    LIST_REMOVE(tenant, entry);
    free(tenant);
}

static void on_connection(evutil_socket_t listener, short events, void *tenant)
{
    for (int i = 0, socket;
         i < ACCEPTS_IN_TURN && (socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK)) >= 0;
         i++)
        flow_accept(tenant, socket);
}

int tenant_take_socket(struct tenant *tenant, int socket, struct error *err)
{
    autoclose int owned = socket;
    int type;
    socklen_t size = sizeof(type);
    if (getsockopt(socket, SOL_SOCKET, SO_TYPE, &type, &size) < 0 || set_nonblocking(socket) < 0)
        return fail_errno(err, "take a sandbox's socket");
    struct event **event = type == SOCK_STREAM ? &tenant->listener : &tenant->dns_socket;
    close_socket(event);
    *event = event_new(tenant->gateway->loop, owned, EV_READ | EV_PERSIST,
                       type == SOCK_STREAM ? on_connection : dns_on_datagram, tenant);
    if (!*event)
        return fail(err, -ENOMEM, "take a sandbox's socket");
    (void)move_fd(&owned);
    return event_add(*event, NULL) < 0 ? fail(err, -ENOMEM, "take a sandbox's socket") : 0;
}

void tenant_judge_again(struct tenant *tenant)
{
    for (struct flow *flow = LIST_FIRST(&tenant->flows), *next; flow; flow = next) {
        next = LIST_NEXT(flow, entry);
        flow_judge_again(flow);
    }
}

const char *tenant_admit_connection(struct tenant *tenant)
{
    struct gateway *gateway = tenant->gateway;
    if (tenant->flow_count >= RESERVED_CONNECTIONS) {
        if (tenant->flow_count >= SANDBOX_CONNECTIONS_MAX)
            return "the sandbox has 512 connections open, which is the limit";
        if (tenant->key->connections >= KEY_CONNECTIONS_MAX)
            return "the key's sandboxes have 4096 connections open, which is the limit";
        if (gateway->free_descriptors < CONNECTION_DESCRIPTORS)
            return "the gateway has as many connections open as it can";
        gateway->free_descriptors -= CONNECTION_DESCRIPTORS;
    }
    tenant->flow_count++;
    tenant->key->connections++;
    return NULL;
}

void tenant_release_connection(struct tenant *tenant)
{
    tenant->key->connections--;
    if (--tenant->flow_count >= RESERVED_CONNECTIONS)
        tenant->gateway->free_descriptors += CONNECTION_DESCRIPTORS;
}
