/* The two ways to the vault. The server's reaches only the secrets of keys, and the operator's only the
 * operator's. */
#pragma once

#include "gateway/vault.h"
#include "http/server.h"

/* `verb` is what follows "secret." in the packet's type. */
must_check int serve_secret_request(struct vault *vault, const char *verb, json_t *packet,
                                    json_t **ret_result, struct error *err);

/* For the secrets socket. Its context is the gateway. */
http_request_handler serve_operator;
