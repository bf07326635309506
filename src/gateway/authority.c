#include "gateway/authority.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/random.h"
#include "base/text.h"

#define FILE_NAME "authority"
#define CURVE "P-256"

enum {
    /* For a guest whose clock is behind. */
    BACKDATED_DAYS = 7,
    AUTHORITY_DAYS = 30 * 365,
    HOST_DAYS = 30,
    REISSUE_MS = 24 * 3600 * 1000,
};

struct extension {
    int kind;
    const char *value;
};

/* Signs itself if `issuer` is NULL. Strict verifiers want key usage and both key identifiers. */
static X509 *make_certificate(const char *common_name, EVP_PKEY *key, int days,
                              const struct extension *extensions, X509 *issuer, EVP_PKEY *issuer_key)
{
    uint64_t serial;
    random_bytes(&serial, sizeof(serial));
    X509 *certificate = X509_new();
    if (!certificate)
        return NULL;
    X509_NAME *subject = X509_get_subject_name(certificate);
    bool made = X509_set_version(certificate, X509_VERSION_3) == 1 &&
                ASN1_INTEGER_set_uint64(X509_get_serialNumber(certificate), serial | 1) == 1 &&
                X509_time_adj_ex(X509_getm_notBefore(certificate), -BACKDATED_DAYS, 0, NULL) &&
                X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) &&
                X509_NAME_add_entry_by_NID(subject, NID_commonName, MBSTRING_ASC,
                                           (const uint8_t *)common_name, -1, -1, 0) == 1 &&
                X509_set_issuer_name(certificate, issuer ? X509_get_subject_name(issuer) : subject) == 1 &&
                X509_set_pubkey(certificate, key) == 1;

    X509V3_CTX context;
    X509V3_set_ctx(&context, issuer ? issuer : certificate, certificate, NULL, NULL, 0);
    for (; made && extensions->value; extensions++) {
        X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, extensions->kind, extensions->value);
        made = extension && X509_add_ext(certificate, extension, -1) == 1;
        X509_EXTENSION_free(extension);
    }
    if (made && X509_sign(certificate, issuer_key, EVP_sha256()) > 0)
        return certificate;
    X509_free(certificate);
    return NULL;
}

void append_pem(struct buffer *text, X509 *certificate, EVP_PKEY *key)
{
    BIO *memory = BIO_new(BIO_s_mem());
    char *data = NULL;
    if (memory && certificate && PEM_write_bio_X509(memory, certificate) == 1 &&
        (!key || PEM_write_bio_PrivateKey(memory, key, NULL, NULL, 0, NULL, NULL) == 1)) {
        long size = BIO_get_mem_data(memory, &data);
        buffer_append(text, data, (size_t)size);
    } else {
        text->failed = true;
    }
    BIO_free(memory);
}

static int create(const struct sealed_files *files, struct buffer *text, struct error *err)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE,pathlen:0"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_subject_key_identifier, "hash"},
        {0},
    };
    char suffix[9];
    char name[64];
    random_string(suffix, sizeof(suffix) - 1, ID_ALPHABET);
    format_string(name, sizeof(name), "berm sandbox gateway %s", suffix);
    EVP_PKEY *key = EVP_EC_gen(CURVE);
    X509 *certificate = key ? make_certificate(name, key, AUTHORITY_DAYS, extensions, NULL, key) : NULL;
    append_pem(text, certificate, key);
    X509_free(certificate);
    EVP_PKEY_free(key);
    return text->failed ? refuse(err, -EIO, "the certificate authority could not be created")
                        : sealed_write(files, FILE_NAME, text, err);
}

static int choose_http_1(SSL *session, const uint8_t **ret_choice, uint8_t *ret_size, const uint8_t *offered,
                         unsigned offered_size, void *unused)
{
    static const uint8_t ours[] = "\x08http/1.1";
    return offered_size > 0 && SSL_select_next_proto((uint8_t **)ret_choice, ret_size, ours, sizeof(ours) - 1,
                                                     offered, offered_size) == OPENSSL_NPN_NEGOTIATED
               ? SSL_TLSEXT_ERR_OK
               : SSL_TLSEXT_ERR_NOACK;
}

int authority_open(struct authority *authority, const struct sealed_files *files, struct error *err)
{
    autofree_buffer struct buffer text = {0};
    int r = sealed_read(files, FILE_NAME, &text, err);
    if (r == -ENOENT)
        r = create(files, &text, err);
    if (r < 0)
        return r;
    BIO *memory = BIO_new_mem_buf(text.data, (int)text.length);
    authority->certificate = memory ? PEM_read_bio_X509(memory, NULL, NULL, NULL) : NULL;
    authority->key = memory ? PEM_read_bio_PrivateKey(memory, NULL, NULL, NULL) : NULL;
    BIO_free(memory);
    append_pem(&authority->certificate_pem, authority->certificate, NULL);

    authority->host_key = EVP_EC_gen(CURVE);
    authority->context = SSL_CTX_new(TLS_server_method());
    if (authority->certificate_pem.failed || !authority->key || !authority->host_key || !authority->context ||
        SSL_CTX_set_min_proto_version(authority->context, TLS1_2_VERSION) != 1 ||
        SSL_CTX_set_num_tickets(authority->context, 0) != 1)
        return refuse(err, -EIO, "the certificate authority could not be loaded");
    /* Nothing is resumed, so no sandbox can carry a session to another host or fill a cache. */
    (void)SSL_CTX_set_session_cache_mode(authority->context, SSL_SESS_CACHE_OFF);
    (void)SSL_CTX_set_options(authority->context, SSL_OP_NO_TICKET);
    SSL_CTX_set_alpn_select_cb(authority->context, choose_http_1, NULL);
    return 0;
}

void authority_close(struct authority *authority)
{
    for (size_t i = 0; i < CERTIFICATES_KEPT; i++)
        X509_free(authority->issued[i].certificate);
    SSL_CTX_free(authority->context);
    EVP_PKEY_free(authority->host_key);
    EVP_PKEY_free(authority->key);
    X509_free(authority->certificate);
    buffer_free(&authority->certificate_pem);
}

static X509 *certificate_for(struct authority *authority, const struct host *host)
{
    int64_t now = clock_wall_ms();
    for (size_t i = 0; i < MIN(authority->issued_count, CERTIFICATES_KEPT); i++) {
        const struct issued_certificate *issued = &authority->issued[i];
        if (issued->certificate && string_equal(issued->host, host->text) &&
            llabs(now - issued->issued_ms) < REISSUE_MS)
            return issued->certificate;
    }

    /* A parsed host has no character that means anything in this notation. */
    char names[sizeof("DNS:") + HOST_SIZE];
    format_string(names, sizeof(names), "%s:%s", host->is_address ? "IP" : "DNS", host->text);
    const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:FALSE"},
        {NID_key_usage, "critical,digitalSignature"},
        {NID_ext_key_usage, "serverAuth"},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid:always"},
        {NID_subject_alt_name, names},
        {0},
    };
    struct issued_certificate *issued = &authority->issued[authority->issued_count++ % CERTIFICATES_KEPT];
    X509_free(issued->certificate);
    issued->certificate =
        make_certificate(strlen(host->text) <= ub_common_name ? host->text : "berm", authority->host_key,
                         HOST_DAYS, extensions, authority->certificate, authority->key);
    issued->issued_ms = now;
    copy_string(issued->host, sizeof(issued->host), host->text);
    return issued->certificate;
}

SSL *authority_impersonate(struct authority *authority, const struct host *host)
{
    X509 *certificate = certificate_for(authority, host);
    SSL *session = certificate ? SSL_new(authority->context) : NULL;
    if (!session || SSL_use_cert_and_key(session, certificate, authority->host_key, NULL, 1) != 1) {
        SSL_free(session);
        return NULL;
    }
    SSL_set_accept_state(session);
    return session;
}
