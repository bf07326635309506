#include "api/certificate.h"

#include <fcntl.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "base/file.h"
#include "base/log.h"

#define SERVER_USER "berm-server"

enum {
    PEM_SIZE_MAX = 256 * 1024,
    RECHECK_US = 500 * 1000,
};

static int read_pem(const char *setting, const char *path, struct buffer *contents, struct error *err)
{
    /* A FIFO must not stop the loop. */
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    int r = fd < 0 ? negative_errno() : read_all(fd, PEM_SIZE_MAX, contents);
    if (r == -EACCES)
        return refuse(err, r,
                      "%s: the server runs as the user " SERVER_USER
                      ", which cannot read %s. Run `chgrp " SERVER_USER
                      "` and `chmod g+r` on it, and let that user enter the folders above it",
                      setting, path);
    return r < 0 ? fail(err, r, "%s: read %s", setting, path) : 0;
}

static bool same_bytes(const struct buffer *a, const struct buffer *b)
{
    return a->length == b->length && memcmp(buffer_string(a), buffer_string(b), a->length) == 0;
}

/* Returns whether anything differs from the last reading. */
static bool read_pair(struct certificate *certificate, struct error *err)
{
    struct buffer chain = {0}, key = {0};
    int r = read_pem("tls.certificate", certificate->files->certificate, &chain, err);
    if (r == 0)
        r = read_pem("tls.key", certificate->files->key, &key, err);
    bool changed = r != certificate->read_status || !same_bytes(&chain, &certificate->chain) ||
                   !same_bytes(&key, &certificate->key);
    buffer_free(&certificate->chain);
    buffer_free(&certificate->key);
    certificate->chain = chain;
    certificate->key = key;
    certificate->read_status = r;
    return changed;
}

static int give_no_passphrase(char *passphrase, int size, int writing, void *context)
{
    return -1;
}

static bool use_chain(SSL_CTX *context, const struct buffer *pem)
{
    BIO *source = BIO_new_mem_buf(buffer_string(pem), (int)pem->length);
    bool sound = source != NULL;
    size_t count = 0;
    for (X509 *next; sound && (next = PEM_read_bio_X509(source, NULL, give_no_passphrase, NULL)); count++) {
        sound = count == 0 ? SSL_CTX_use_certificate(context, next) == 1
                           : SSL_CTX_add1_chain_cert(context, next) == 1;
        X509_free(next);
    }
    BIO_free(source);
    /* Any other ending is a file cut short, as while it is being written. */
    return sound && count > 0 && ERR_GET_REASON(ERR_peek_last_error()) == PEM_R_NO_START_LINE;
}

static int use_pair(const struct certificate *certificate, SSL_CTX *context, struct error *err)
{
    const struct tls_settings *files = certificate->files;
    if (!use_chain(context, &certificate->chain)) {
        const char *cause = ERR_reason_error_string(ERR_peek_last_error());
        return refuse(err, -EINVAL, "tls.certificate: %s is not a usable chain of PEM certificates (%s)",
                      files->certificate, cause ? cause : "no cause given");
    }
    if (certificate->in_use &&
        X509_cmp_current_time(X509_get0_notAfter(SSL_CTX_get0_certificate(context))) <= 0)
        return refuse(err, -EKEYEXPIRED, "tls.certificate: %s has expired", files->certificate);

    BIO *source = BIO_new_mem_buf(buffer_string(&certificate->key), (int)certificate->key.length);
    EVP_PKEY *key = source ? PEM_read_bio_PrivateKey(source, NULL, give_no_passphrase, NULL) : NULL;
    BIO_free(source);
    if (!key)
        return refuse(err, -EINVAL, "tls.key: %s is not a PEM private key without a passphrase", files->key);
    bool matching = SSL_CTX_use_PrivateKey(context, key) == 1 && SSL_CTX_check_private_key(context) == 1;
    EVP_PKEY_free(key);
    return matching ? 0
                    : refuse(err, -EINVAL, "tls.key: %s is not the key of the first certificate in %s",
                             files->key, files->certificate);
}

static int install(struct certificate *certificate, struct error *err)
{
    if (certificate->read_status < 0)
        return certificate->read_status;
    SSL_CTX *context = SSL_CTX_new(TLS_server_method());
    int r = context && SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) == 1
                ? use_pair(certificate, context, err)
                : fail(err, -ENOMEM, "set up TLS");
    ERR_clear_error();
    if (r < 0) {
        SSL_CTX_free(context);
        return r;
    }
    /* Tickets resume sessions without our memory. */
    (void)SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
    certificate->in_use = SSL_CTX_get0_certificate(context);
    http_server_use_tls(certificate->http, context);
    return 0;
}

static void on_recheck(evutil_socket_t fd, short events, void *context)
{
    struct certificate *certificate = context;
    struct error err;
    if (!read_pair(certificate, &err))
        return;
    if (install(certificate, &err) < 0)
        log_line("%s; the previous certificate stays in use", err.message);
    else
        log_line("reloaded the certificate %s", certificate->files->certificate);
}

int certificate_serve(struct certificate *certificate, const struct tls_settings *files,
                      struct http_server *http, struct event_base *loop, struct error *err)
{
    *certificate = (struct certificate){.files = files, .http = http};
    (void)read_pair(certificate, err);
    int r = install(certificate, err);
    if (r < 0)
        return r;
    if (X509_cmp_current_time(X509_get0_notAfter(certificate->in_use)) <= 0)
        log_line("tls.certificate: %s has expired, so clients will refuse it", files->certificate);
    certificate->recheck = event_new(loop, -1, EV_PERSIST, on_recheck, certificate);
    if (!certificate->recheck ||
        evtimer_add(certificate->recheck, &(struct timeval){.tv_usec = RECHECK_US}) < 0)
        return fail(err, -ENOMEM, "watch the certificate");
    return 0;
}

void certificate_release(struct certificate *certificate)
{
    if (certificate->recheck)
        event_free(certificate->recheck);
    buffer_free(&certificate->chain);
    buffer_free(&certificate->key);
    *certificate = (struct certificate){0};
}

struct host certificate_choose_host(const struct certificate *certificate, const char *address)
{
    struct host chosen = {0};
    copy_string(chosen.text, sizeof(chosen.text), address);
    if (!certificate->in_use || X509_check_ip_asc(certificate->in_use, address, 0) == 1)
        return chosen;
    GENERAL_NAMES *names = X509_get_ext_d2i(certificate->in_use, NID_subject_alt_name, NULL, NULL);
    for (int i = 0; i < sk_GENERAL_NAME_num(names); i++) {
        const GENERAL_NAME *name = sk_GENERAL_NAME_value(names, i);
        struct host parsed;
        if (name->type == GEN_DNS && host_parse((const char *)ASN1_STRING_get0_data(name->d.dNSName),
                                                (size_t)ASN1_STRING_length(name->d.dNSName), &parsed) >= 0) {
            chosen = parsed;
            break;
        }
    }
    GENERAL_NAMES_free(names);
    return chosen;
}
