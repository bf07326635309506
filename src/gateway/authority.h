/* The installation's certificate authority, which only its own sandboxes trust. */
#pragma once

#include <openssl/ssl.h>

#include "gateway/sealed_files.h"
#include "policy/host.h"

enum {
    CERTIFICATES_KEPT = 256
};

struct authority {
    struct buffer certificate_pem;

    /* Private. */
    EVP_PKEY *key;
    X509 *certificate;
    EVP_PKEY *host_key; /* for every host, and never stored */
    SSL_CTX *context;
    struct issued_certificate {
        char host[HOST_SIZE];
        X509 *certificate;
        int64_t issued_ms;
    } issued[CERTIFICATES_KEPT];
    size_t issued_count;
};

/* `authority` comes zeroed, and must be closed either way. The first call creates the CA. */
must_check int authority_open(struct authority *authority, const struct sealed_files *files,
                              struct error *err);
void authority_close(struct authority *authority);

/* `key` may be NULL. */
void append_pem(struct buffer *text, X509 *certificate, EVP_PKEY *key);

/* A server's side of a TLS session, with a certificate for the host. NULL on failure. */
must_check SSL *authority_impersonate(struct authority *authority, const struct host *host);
