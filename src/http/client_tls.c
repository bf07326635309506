#include "http/client_tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>

#include "base/clock.h"

static SSL_CTX *shared_context;
static BIO_METHOD *quiet_writer;

/* OpenSSL's own writer raises SIGPIPE. */
static int write_quietly(BIO *writer, const char *data, int size)
{
    ssize_t count = send(SSL_get_rfd(BIO_get_data(writer)), data, (size_t)size, MSG_NOSIGNAL | MSG_DONTWAIT);
    BIO_clear_retry_flags(writer);
    if (count < 0 && errno == EAGAIN)
        BIO_set_retry_write(writer);
    return (int)count;
}

static long control_writer(BIO *writer, int command, long number, void *pointer)
{
    return command == BIO_CTRL_FLUSH;
}

static void prepare(void)
{
    /* Other threads may still be using it while the process exits. */
    if (OPENSSL_init_ssl(OPENSSL_INIT_NO_ATEXIT, NULL) != 1)
        return;
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    quiet_writer = BIO_meth_new(BIO_TYPE_SOURCE_SINK, "quiet socket");
    if (!context || !quiet_writer || BIO_meth_set_write(quiet_writer, write_quietly) != 1 ||
        BIO_meth_set_ctrl(quiet_writer, control_writer) != 1 ||
        SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1 ||
        SSL_CTX_set_default_verify_paths(context) != 1) {
        SSL_CTX_free(context);
        return;
    }
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    (void)SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE);
    /* HTTP's own framing shows what is cut short. */
    (void)SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
    shared_context = context;
}

/* For a call that did not succeed: 0 at the peer's end, else a negative errno. */
static int outcome(const SSL *session)
{
    int system_code = negative_errno();
    int kind = SSL_get_error(session, 0);
    if (kind == SSL_ERROR_WANT_READ || kind == SSL_ERROR_WANT_WRITE)
        return -EAGAIN;
    if (kind == SSL_ERROR_SYSCALL)
        return system_code == -EAGAIN ? -EIO : system_code;
    return kind == SSL_ERROR_ZERO_RETURN ? 0 : -EPROTO;
}

static ssize_t send_some(void *session, const void *data, size_t size)
{
    size_t count;
    ERR_clear_error();
    if (SSL_write_ex(session, data, size, &count) == 1)
        return (ssize_t)count;
    int r = outcome(session);
    return r < 0 ? r : -EPIPE;
}

static ssize_t receive_some(void *session, void *data, size_t size, bool peek)
{
    size_t count;
    ERR_clear_error();
    return (peek ? SSL_peek_ex : SSL_read_ex)(session, data, size, &count) == 1 ? (ssize_t)count
                                                                                : outcome(session);
}

static void release(void *session)
{
    SSL_free(session);
}

static bool expect_host(SSL *session, const char *host)
{
    if (X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host) == 1)
        return true;
    SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS);
    return SSL_set1_host(session, host) == 1 && SSL_set_tlsext_host_name(session, host) == 1;
}

static int explain_failure(const SSL *session, const char *host, struct error *err)
{
    long verdict = SSL_get_verify_result(session);
    const char *cause = ERR_reason_error_string(ERR_peek_error());
    if (verdict == X509_V_ERR_HOSTNAME_MISMATCH || verdict == X509_V_ERR_IP_ADDRESS_MISMATCH)
        return refuse(err, -EPROTO, "the server's certificate is not for %s; use a name that it lists", host);
    if (verdict == X509_V_ERR_CERT_HAS_EXPIRED || verdict == X509_V_ERR_CERT_NOT_YET_VALID)
        return refuse(err, -EPROTO, "cannot trust %s: %s", host, X509_verify_cert_error_string(verdict));
    if (verdict != X509_V_OK)
        return refuse(err, -EPROTO,
                      "cannot trust %s: %s. For a private CA, set SSL_CERT_FILE to its certificate", host,
                      X509_verify_cert_error_string(verdict));
    return refuse(err, -EPROTO, "TLS with %s failed (%s); does the server's berm.yaml have `tls`?", host,
                  cause ? cause : "the connection closed");
}

static int shake_hands(const struct http_client *client, const char *host, struct error *err)
{
    for (int64_t deadline = clock_boot_ms() + client->timeout_ms;;) {
        ERR_clear_error();
        if (SSL_connect(client->session) == 1)
            return 0;
        if (outcome(client->session) != -EAGAIN)
            return explain_failure(client->session, host, err);
        struct pollfd state = {.fd = client->fd,
                               .events = SSL_want_write(client->session) ? POLLOUT : POLLIN};
        int64_t left_ms = deadline - clock_boot_ms();
        if (left_ms <= 0 || poll(&state, 1, (int)left_ms) == 0)
            return fail(err, -ETIMEDOUT, "start TLS with %s", host);
    }
}

int http_client_start_tls(struct http_client *client, const char *host, struct error *err)
{
    static const struct http_client_layer layer = {send_some, receive_some, release};
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    SSL *session = pthread_once(&once, prepare) == 0 && shared_context ? SSL_new(shared_context) : NULL;
    if (!session)
        return refuse(err, -ENOMEM, "OpenSSL could not be set up");
    client->layer = &layer;
    client->session = session;

    BIO *writer = BIO_new(quiet_writer);
    SSL_set0_wbio(session, writer);
    if (!writer || SSL_set_rfd(session, client->fd) != 1 || !expect_host(session, host))
        return fail(err, -ENOMEM, "start TLS with %s", host);
    BIO_set_data(writer, session);
    BIO_set_init(writer, 1);
    return shake_hands(client, host, err);
}
