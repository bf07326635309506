#include "http/parser.h"

#include "support.h"

#define HEAD "POST / HTTP/1.1\r\nHost: a.test\r\n"
#define CHUNKED HEAD "Transfer-Encoding: chunked\r\n\r\n"

/* Returns 1 for a whole request with nothing after it, 0 for any other accepted text, or the refusal. */
static int parse(const char *text, size_t step, struct buffer *body)
{
    struct error err;
    struct http_parser parser;
    http_parser_init(&parser, HTTP_REQUEST, 200, 4);
    ssize_t count = 0;
    while (*text && count >= 0 && parser.stage != HTTP_AT_END) {
        count = http_parser_feed(&parser, (const uint8_t *)text, strnlen(text, step), body, &err);
        text += count > 0 ? count : 0;
    }
    http_parser_free(&parser);
    return count < 0 ? (int)count : parser.stage == HTTP_AT_END && !*text;
}

static void expect(const char *text, int expected, const char *expected_body)
{
    static const size_t steps[] = {1, 2, 7, 100000};
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        autofree_buffer struct buffer body = {0};
        int r = parse(text, steps[i], &body);
        if (r != expected)
            fail_msg("%d, not %d, in steps of %zu for: %s", r, expected, steps[i], text);
        if (expected_body)
            assert_string_equal(buffer_string(&body), expected_body);
    }
}

static void test_ordinary_requests(void **state)
{
    expect(HEAD "\r\n", 1, "");
    expect("\r\nGET /a?b=[c]|d HTTP/1.0\r\n\r\n", 1, "");
    expect(HEAD "Empty:\r\nBlank:  \r\nText: caf\xc3\xa9\tb\r\n\r\n", 1, "");
    expect(HEAD "content-length: 3\r\n\r\na\nb", 1, "a\nb");
    expect(CHUNKED "A\r\n0123456789\r\n1;name=\"v\"\r\n\n\r\n0\r\nSum: 1\r\n\r\n", 1, "0123456789\n");
    expect(HEAD "Connection: Upgrade\r\nUpgrade: h2c\r\n\r\n", 1, "");
    expect(HEAD "Connection: Upgrade\r\nUpgrade: h2c\r\nContent-Length: 2\r\n\r\nab", 1, "ab");
    expect(HEAD "Connection: close\r\n\r\n", 1, "");
}

static void test_ambiguous_requests_are_refused(void **state)
{
    static const char *const requests[] = {
        HEAD "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n",
        HEAD "Transfer-Encoding: chunked\r\nContent-Length: 1\r\n\r\n",
        HEAD "Content-Length: 1\r\nContent-Length: 1\r\n\r\n",
        HEAD "Transfer-Encoding: chunked\r\nTransfer-Encoding: chunked\r\n\r\n",
        HEAD "Content-Length: +1\r\n\r\n",
        HEAD "Content-Length: 1, 1\r\n\r\n",
        HEAD "Content-Length: 9223372036854775808\r\n\r\n",
        HEAD "Content-Length : 1\r\n\r\n",
        HEAD "A: b\r\n c\r\n\r\n",
        HEAD "A: b\nC: d\r\n\r\n",
        HEAD "A: b\rC: d\r\n\r\n",
        HEAD ": b\r\n\r\n",
        HEAD "No-Colon\r\n\r\n",
        HEAD "Host: b.test\r\n\r\n",
        HEAD "\n",
        "GET / HTTP/1.1\r\n\r\n",
        "GET / HTTP/1.1\nHost: a.test\r\n\r\n",
        "GET /\r\n\r\n",
        "GET / HTTP/2.0\r\n\r\n",
        "GET http://a.test/ HTTP/1.0\r\n\r\n",
        "GET /a#b HTTP/1.0\r\n\r\n",
        "POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n",
        CHUNKED "1\na\r\n",
        CHUNKED "1\r\nab\r\n",
        CHUNKED "\r\n",
        CHUNKED "-1\r\n",
        CHUNKED "10000000000000000\r\n",
    };
    for (size_t i = 0; i < COUNT_OF(requests); i++)
        expect(requests[i], -EBADMSG, NULL);
}

static void test_missing_features_are_refused(void **state)
{
    expect(HEAD "Transfer-Encoding: gzip, chunked\r\n\r\n", -ENOTSUP, NULL);
    expect(HEAD "Transfer-Encoding: identity\r\n\r\n", -ENOTSUP, NULL);
    expect("CONNECT a.test:443 HTTP/1.1\r\n", -ENOTSUP, NULL);
}

static void expect_padded(const char *before, int width, const char *after, int expected)
{
    autofree_buffer struct buffer text = {0};
    buffer_printf(&text, "%s%0*d%s", before, width, 0, after);
    expect(buffer_string(&text), expected, NULL);
}

static void test_limits(void **state)
{
    expect(HEAD "A: 1\r\nB: 2\r\nC: 3\r\n\r\n", 1, "");
    expect(HEAD "A: 1\r\nB: 2\r\nC: 3\r\nD: 4\r\n\r\n", -E2BIG, NULL);
    expect_padded("GET /", 182, " HTTP/1.0\r\n\r\n", 1);
    expect_padded("GET /", 183, " HTTP/1.0\r\n\r\n", -E2BIG);
    expect_padded(CHUNKED "0;a=", 8000, "\r\n\r\n", 1);
    expect_padded(CHUNKED "0;a=", 9000, "\r\n\r\n", -EBADMSG);
    expect_padded(CHUNKED "0\r\nA: ", 8000, "\r\n\r\n", 1);
    expect_padded(CHUNKED "0\r\nA: ", 9000, "\r\n\r\n", -EBADMSG);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_ordinary_requests),
        cmocka_unit_test(test_ambiguous_requests_are_refused),
        cmocka_unit_test(test_missing_features_are_refused),
        cmocka_unit_test(test_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
