/* The gateway's end of its link to the server. wire/gateway_protocol.h lists the requests. */
#pragma once

#include "gateway/gateway.h"

/* For the listening socket. A new server displaces the old. */
void control_on_connection(evutil_socket_t listener, short events, void *context);

/* Reads the policies in use again, and applies those that have changed. */
void control_refresh_policies(struct gateway *gateway);
