/* Keeps one sandbox attached to whichever gateway is running, with the two sockets that only its keeper can
 * open. Until then the sandbox has no way out, so every failure here is a closed one. */
#pragma once

#include "sandbox/gateway_link.h"

enum {
    NETWORK_SOCKETS = 2
};

struct sandbox;

/* Runs from the loop: with 0 when the gateway has come to hold both sockets, or with a step's failure. */
typedef void network_outcome(struct sandbox *sandbox, int code, const char *message);

struct sandbox_network {
    network_outcome *on_outcome;
    bool attached;
    unsigned sockets_held; /* by the gateway */
    unsigned sockets_owed; /* by the keeper */
    struct gateway_request attach;
    struct gateway_request sockets[NETWORK_SOCKETS];
};

bool network_is_ready(const struct sandbox *sandbox);

/* For a new sandbox: asks the gateway and the keeper at once. */
void network_begin(struct sandbox *sandbox);

/* Sends the record's narrowing, if a gateway is there. One that comes later is sent it anyway. */
void network_attach(struct sandbox *sandbox);

/* For a new link, whose gateway may or may not be the one that had the sockets. */
void network_attach_afresh(struct sandbox *sandbox);

/* Takes the next step, unless one is under way or none is left. */
void network_retry(struct sandbox *sandbox);

/* The keeper's answer: a descriptor, which this takes over, or a negative errno in place of both. */
void network_take_socket(struct sandbox *sandbox, int socket);

void network_detach(struct sandbox *sandbox);

/* Stops waiting, and leaves the gateway as it is. */
void network_release(struct sandbox *sandbox);

/* A copy of a narrowing that is safe to show: a header's value may be a credential. */
json_t *network_without_values(const json_t *network);
