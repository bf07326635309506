#include <openssl/ssl.h>

#include "gateway/dns_message.h"
#include "gateway/greeting.h"

#include "../base/support.h"

#define DNS_HEADER "id\1\0\0\1\0\0\0\0\0\0"

static void test_a_question_gets_its_answer(void **state)
{
    static const char question[] = DNS_HEADER "\3API\4test\0\0\1\0\1extra records";
    static const char expected[] = "id\x81\x80\0\1\0\1\0\0\0\0\3API\4test\0\0\1\0\1"
                                   "\xc0\x0c\0\1\0\1\0\0\x0e\x10\0\4\xc6\x13\0\1";
    struct dns_query query;
    autofree_buffer struct buffer answer = {0};
    assert_int_equal(dns_query_parse((const uint8_t *)BYTES(question), &query), DNS_FOUND);
    assert_string_equal(query.host.text, "api.test");
    dns_answer_append(&answer, &query, DNS_FOUND, 0xc6130001);
    assert_int_equal(answer.length, sizeof(expected) - 1);
    assert_memory_equal(answer.data, expected, answer.length);
}

static void test_what_is_not_one_host_name_is_not_looked_up(void **state)
{
    static const struct {
        const char *label, *message;
        size_t size;
        int outcome;
    } rows[] = {
        {"short", BYTES("id\1\0"), -EBADMSG},
        {"an answer", BYTES("id\x81\0\0\1\0\0\0\0\0\0\1a\0\0\1\0\1"), -EBADMSG},
        {"two questions", BYTES("id\1\0\0\2\0\0\0\0\0\0\1a\0\0\1\0\1"), DNS_MALFORMED},
        {"a pointer", BYTES(DNS_HEADER "\xc0\x0c\0\1\0\1"), DNS_MALFORMED},
        {"a label past the end", BYTES(DNS_HEADER "\7api"), DNS_MALFORMED},
        {"no class", BYTES(DNS_HEADER "\1a\0\0\1"), DNS_MALFORMED},
        {"another class", BYTES(DNS_HEADER "\1a\0\0\1\0\3"), DNS_NOT_IMPLEMENTED},
        {"a dot in a label", BYTES(DNS_HEADER "\5a.api\4test\0\0\1\0\1"), DNS_NO_SUCH_NAME},
        {"a NUL in a label", BYTES(DNS_HEADER "\3a\0b\4test\0\0\1\0\1"), DNS_NO_SUCH_NAME},
        {"an address",
         BYTES(DNS_HEADER "\3"
                          "192\1"
                          "0\1"
                          "2\1"
                          "1\0\0\1\0\1"),
         DNS_NO_SUCH_NAME},
        {"the root", BYTES(DNS_HEADER "\0\0\1\0\1"), DNS_NO_SUCH_NAME},
    };
    struct dns_query query;
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(dns_query_parse((const uint8_t *)rows[i].message, rows[i].size, &query) == rows[i].outcome,
                   rows[i].label);
}

/* As OpenSSL's own client sends it, in records of at most 512 bytes. */
static void make_client_hello(const char *name, struct buffer *hello)
{
    static const uint8_t protocols[600] = {[0] = 199, [200] = 199, [400] = 199};
    SSL_CTX *context = SSL_CTX_new(TLS_client_method());
    SSL *session = SSL_new(context);
    SSL_set_bio(session, BIO_new(BIO_s_mem()), BIO_new(BIO_s_mem()));
    assert_true(SSL_set_max_send_fragment(session, 512) &&
                SSL_set_alpn_protos(session, protocols, sizeof(protocols)) == 0);
    assert_true(!name || SSL_set_tlsext_host_name(session, name));
    assert_int_equal(SSL_connect(session), -1);
    char *data;
    long size = BIO_get_mem_data(SSL_get_wbio(session), &data);
    buffer_append(hello, data, (size_t)size);
    SSL_free(session);
    SSL_CTX_free(context);
}

static void test_a_client_hello_is_judged_only_when_it_is_whole(void **state)
{
    autofree_buffer struct buffer hello = {0};
    make_client_hello("API.test", &hello);
    for (size_t size = 1; size <= hello.length; size++) {
        struct greeting greeting = greeting_read(hello.data, size);
        assert_true(greeting.protocol == PROTOCOL_TLS && !greeting.malformed);
        assert_int_equal(greeting.complete, size == hello.length);
        assert_string_equal(greeting.host.text, greeting.complete ? "api.test" : "");
    }
}

static void test_a_server_name_is_absent_or_sound(void **state)
{
    autofree_buffer struct buffer nameless = {0}, odd = {0};
    make_client_hello(NULL, &nameless);
    struct greeting greeting = greeting_read(nameless.data, nameless.length);
    assert_true(greeting.complete && !greeting.malformed && !greeting.names_host);
    make_client_hello("api.test\r.other.test", &odd);
    assert_true(greeting_read(odd.data, odd.length).malformed);
}

static void test_other_greetings(void **state)
{
    static const struct {
        const char *text;
        enum protocol protocol;
        bool complete, malformed;
        const char *host;
    } rows[] = {
        {"GE", PROTOCOL_UNDECIDED, false, false, ""},
        {"GET / HTTP/1.1\r\nHo", PROTOCOL_HTTP, false, false, ""},
        {"GET / HTTP/1.1\r\nhost: API.test:81\r\n\r\n", PROTOCOL_HTTP, true, false, "api.test"},
        {"GET / HTTP/1.0\r\n\r\n", PROTOCOL_HTTP, true, false, ""},
        {"GET / HTTP/1.1\r\nHost: a.test\r\nHost: b.test\r\n\r\n", PROTOCOL_HTTP, true, true, ""},
        {"GET / HTTP/1.1\r\nHost: a.test@b.test\r\n\r\n", PROTOCOL_HTTP, true, true, ""},
        {"SSH-2.0-client\r\n", PROTOCOL_OTHER, true, false, ""},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct greeting greeting = greeting_read((const uint8_t *)rows[i].text, strlen(rows[i].text));
        assert_row(greeting.protocol == rows[i].protocol && greeting.complete == rows[i].complete &&
                       greeting.malformed == rows[i].malformed &&
                       string_equal(greeting.host.text, rows[i].host),
                   rows[i].text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_question_gets_its_answer),
        cmocka_unit_test(test_what_is_not_one_host_name_is_not_looked_up),
        cmocka_unit_test(test_a_client_hello_is_judged_only_when_it_is_whole),
        cmocka_unit_test(test_a_server_name_is_absent_or_sound),
        cmocka_unit_test(test_other_greetings),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
