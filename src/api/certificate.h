/* The operator's certificate for the API's TCP listener, which follows its files. */
#pragma once

#include "base/buffer.h"
#include "http/server.h"
#include "policy/settings.h"

/* A zeroed one has none. */
struct certificate {
    const struct tls_settings *files;
    struct http_server *http;
    struct event *recheck;
    X509 *in_use; /* the server's context owns it */

    /* As last read, sound or not. */
    struct buffer chain, key;
    int read_status;
};

/* Gives the server the pair, and again within a second of each change that leaves it sound.
 * certificate_release() is due either way. */
must_check int certificate_serve(struct certificate *certificate, const struct tls_settings *files,
                                 struct http_server *http, struct event_base *loop, struct error *err);
void certificate_release(struct certificate *certificate);

/* What clients should call a server at this address: the certificate's first name, unless it lists the
 * address. */
struct host certificate_choose_host(const struct certificate *certificate, const char *address);
