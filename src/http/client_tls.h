/* TLS for the blocking client. It is apart from client.c, so that a program can do without OpenSSL. */
#pragma once

#include "http/client.h"

/* Shakes hands on a client that has sent nothing, and verifies the chain and `host`, a name or an address.
 * It trusts what OpenSSL does, which SSL_CERT_FILE and SSL_CERT_DIR change. */
must_check int http_client_start_tls(struct http_client *client, const char *host, struct error *err);
