#include "sandbox/network.h"

#include "sandbox/registry.h"

bool network_is_ready(const struct sandbox *sandbox)
{
    return sandbox->network.attached && sandbox->network.sockets_held == NETWORK_SOCKETS;
}

static void ask_keeper(struct sandbox *sandbox)
{
    struct sandbox_network *network = &sandbox->network;
    if (network->sockets_owed > 0 || gateway_request_pending(&network->sockets[0]) ||
        gateway_request_pending(&network->sockets[1]))
        return;
    network->sockets_held = 0;
    if (sandbox->keeper && keeper_send(sandbox->keeper, KEEPER_OPEN_NETWORK, 0) == 0)
        network->sockets_owed = NETWORK_SOCKETS;
}

static void on_attached(void *owner, int code, const char *message, json_t *result)
{
    struct sandbox *sandbox = owner;
    struct sandbox_network *network = &sandbox->network;
    network->attached = code == 0;
    if (code < 0) {
        network->on_outcome(sandbox, code, message);
    } else if (json_is_true(json_object_get(result, "has_sockets"))) {
        network->sockets_held = NETWORK_SOCKETS;
        network->on_outcome(sandbox, 0, "");
    } else {
        ask_keeper(sandbox);
    }
}

void network_attach(struct sandbox *sandbox)
{
    const struct sandbox_record *record = &sandbox->record;
    struct gateway_link *gateway = &sandbox->registry->gateway;
    if (gateway->greeted)
        gateway_ask(gateway, &sandbox->network.attach,
                    json_pack("{ss ss ss ss sO?}", "type", "attach", "sandbox", record->id, "key",
                              record->key, "policy", record->policy, "network", record->network),
                    on_attached, sandbox);
}

void network_attach_afresh(struct sandbox *sandbox)
{
    sandbox->network.attached = false;
    sandbox->network.sockets_held = 0;
    network_attach(sandbox);
}

void network_begin(struct sandbox *sandbox)
{
    if (!sandbox->registry->gateway.greeted)
        return;
    network_attach(sandbox);
    ask_keeper(sandbox);
}

void network_retry(struct sandbox *sandbox)
{
    if (network_is_ready(sandbox) || !sandbox->registry->gateway.greeted ||
        gateway_request_pending(&sandbox->network.attach))
        return;
    /* Its reply says whether the sockets are still wanted. */
    network_attach(sandbox);
}

static void on_socket_taken(void *owner, int code, const char *message, json_t *result)
{
    struct sandbox *sandbox = owner;
    struct sandbox_network *network = &sandbox->network;
    if (code == 0 && network->sockets_held < NETWORK_SOCKETS)
        network->sockets_held++;
    if (code < 0 || network_is_ready(sandbox))
        network->on_outcome(sandbox, code, message);
}

void network_take_socket(struct sandbox *sandbox, int socket)
{
    struct sandbox_network *network = &sandbox->network;
    struct gateway_link *gateway = &sandbox->registry->gateway;
    if (socket < 0) {
        struct error err;
        network->sockets_owed = 0;
        error_set_cause(&err, socket, "open the gateway's sockets");
        network->on_outcome(sandbox, -EIO, err.message);
        return;
    }
    autoclose int owned = socket;
    if (network->sockets_owed == 0)
        return;
    network->sockets_owed--;
    if (gateway->greeted)
        gateway_hand_over(gateway, &network->sockets[network->sockets_owed],
                          json_pack("{ss ss}", "type", "socket", "sandbox", sandbox->record.id),
                          move_fd(&owned), on_socket_taken, sandbox);
}

void network_release(struct sandbox *sandbox)
{
    gateway_request_cancel(&sandbox->network.attach);
    for (size_t i = 0; i < NETWORK_SOCKETS; i++)
        gateway_request_cancel(&sandbox->network.sockets[i]);
}

void network_detach(struct sandbox *sandbox)
{
    network_release(sandbox);
    gateway_tell(&sandbox->registry->gateway,
                 json_pack("{ss ss}", "type", "detach", "sandbox", sandbox->record.id));
}

json_t *network_without_values(const json_t *network)
{
    autojson json_t *copy = json_deep_copy(network);
    const char *host;
    json_t *rules;
    json_object_foreach (json_object_get(copy, "rules"), host, rules) {
        for (size_t i = 0; i < json_array_size(rules); i++) {
            json_t *headers =
                json_object_get(json_object_get(json_array_get(rules, i), "transform"), "headers");
            const char *name;
            json_t *value;
            json_object_foreach (headers, name, value)
                if (json_string_set(value, "[hidden]") < 0)
                    return NULL;
        }
    }
    return move_pointer(copy);
}
