#include "gateway/greeting.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "http/parser.h"

enum {
    TLS_HANDSHAKE_RECORD = 0x16,
    TLS_MAJOR_VERSION = 3,
    /* The list's length, the name's type and the name's length. */
    SERVER_NAME_HEADER_SIZE = 5,
};

/* A list of several names could be read differently by the server, and no client sends one. */
static int on_client_hello(SSL *session, int *alert, void *unused)
{
    struct greeting *greeting = SSL_get_app_data(session);
    greeting->complete = true;
    const uint8_t *list;
    size_t size;
    if (SSL_client_hello_get0_ext(session, TLSEXT_TYPE_server_name, &list, &size) != 1)
        return SSL_CLIENT_HELLO_ERROR;

    greeting->names_host = size > SERVER_NAME_HEADER_SIZE && (size_t)(list[0] << 8 | list[1]) == size - 2 &&
                           list[2] == TLSEXT_NAMETYPE_host_name &&
                           (size_t)(list[3] << 8 | list[4]) == size - SERVER_NAME_HEADER_SIZE &&
                           host_parse((const char *)list + SERVER_NAME_HEADER_SIZE,
                                      size - SERVER_NAME_HEADER_SIZE, &greeting->host) == 0;
    greeting->malformed = !greeting->names_host;
    return SSL_CLIENT_HELLO_ERROR;
}

/* OpenSSL puts the records together, and refuses repeated extensions. It is stopped before it answers. */
static struct greeting read_tls(const uint8_t *data, size_t size)
{
    static SSL_CTX *context;
    if (!context && (context = SSL_CTX_new(TLS_server_method())))
        SSL_CTX_set_client_hello_cb(context, on_client_hello, NULL);

    struct greeting greeting = {.protocol = PROTOCOL_TLS};
    SSL *session = context ? SSL_new(context) : NULL;
    bool wants_more = false;
    if (session && SSL_set_app_data(session, &greeting) == 1) {
        SSL_set_bio(session, BIO_new(BIO_s_mem()), BIO_new(BIO_s_null()));
        ERR_clear_error();
        wants_more = SSL_get_rbio(session) &&
                     BIO_write(SSL_get_rbio(session), data, (int)size) == (int)size &&
                     SSL_get_error(session, SSL_accept(session)) == SSL_ERROR_WANT_READ;
    }
    SSL_free(session);
    ERR_clear_error();
    if (!greeting.complete && !wants_more)
        greeting.complete = greeting.malformed = true;
    return greeting;
}

static struct greeting read_http(const uint8_t *data, size_t size)
{
    struct http_parser parser;
    struct error err;
    http_parser_init(&parser, HTTP_REQUEST, GREETING_SIZE_MAX, HEADERS_MAX);
    bool failed = http_parser_feed(&parser, data, size, NULL, &err) < 0;
    struct greeting greeting = {.protocol = PROTOCOL_HTTP,
                                .complete = failed || http_parser_has_head(&parser)};
    /* Such as a request that is meant for a proxy. */
    bool foreign_target = parser.stage != HTTP_IN_START_LINE && buffer_string(&parser.head)[0] != '/';
    if (parser.stage == HTTP_IN_START_LINE || foreign_target)
        greeting.protocol = failed ? PROTOCOL_OTHER : PROTOCOL_UNDECIDED;
    else if (failed)
        greeting.malformed = true;
    else if (greeting.complete && http_parser_header(&parser, "host")) {
        greeting.names_host =
            authority_parse(http_parser_header(&parser, "host"), &greeting.host, &greeting.port) == 0;
        greeting.malformed = !greeting.names_host;
    }
    http_parser_free(&parser);
    return greeting;
}

struct greeting greeting_read(const uint8_t *data, size_t size)
{
    if (size > 0 && data[0] == TLS_HANDSHAKE_RECORD && (size == 1 || data[1] == TLS_MAJOR_VERSION))
        return read_tls(data, size);
    return read_http(data, size);
}
