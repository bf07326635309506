#include <sys/socket.h>

#include "http/client.h"

#include "support.h"

static struct http_client client;
static int server = -1;
static struct error err;

static const struct http_client_request GET = {.method = "GET", .target = "/", .host = "a.test"};
static const struct http_client_request UPLOAD = {
    .method = "PUT", .target = "/", .host = "a.test", .chunked = true};

static int disconnect(void **state)
{
    http_client_close(&client);
    close_fd(&server);
    return 0;
}

static int reconnect(void **state)
{
    int ends[2];
    if (server >= 0)
        disconnect(NULL);
    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    http_client_init(&client, ends[0], 50);
    server = ends[1];
    return 0;
}

static void answer(const char *text)
{
    assert_int_equal(send(server, text, strlen(text), 0), strlen(text));
}

static void expect_sent(const char *expected)
{
    char text[512] = {0};
    assert_true(recv(server, text, sizeof(text) - 1, MSG_DONTWAIT) > 0);
    assert_string_equal(text, expected);
}

/* The status of a reply after which the server closes, or the failure. */
static int fetch(const char *reply)
{
    reconnect(NULL);
    assert_int_equal(http_client_send(&client, &GET, &err), 0);
    answer(reply);
    assert_int_equal(shutdown(server, SHUT_WR), 0);
    int status = http_client_read_head(&client, &err);
    int r = status < 0 ? status : http_client_read_all(&client, 8, &err);
    return r < 0 ? r : status;
}

static void test_requests_share_a_connection(void **state)
{
    struct http_client_request post = {"POST", "/a", "a.test", (const char *[]){"A", "b", NULL},
                                       "hi",   2,    false};
    assert_int_equal(http_client_send(&client, &post, &err), 0);
    expect_sent("POST /a HTTP/1.1\r\nHost: a.test\r\nA: b\r\nContent-Length: 2\r\n\r\nhi");
    assert_false(http_client_reusable(&client));
    answer("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\nX-Next: n\r\n\r\n");
    assert_int_equal(http_client_read_head(&client, &err), 204);
    assert_string_equal(http_client_header(&client, "x-next"), "n");
    assert_true(http_client_reusable(&client));

    assert_int_equal(http_client_send(&client, &UPLOAD, &err), 0);
    assert_int_equal(http_client_write(&client, "abc", 3, &err), 0);
    assert_int_equal(http_client_write(&client, NULL, 0, &err), 0);
    expect_sent("PUT / HTTP/1.1\r\nHost: a.test\r\nTransfer-Encoding: chunked\r\n\r\n3\r\nabc\r\n0\r\n\r\n");
    assert_int_equal(http_client_read_head(&client, &err), -ETIMEDOUT);
}

static void test_reply_framings(void **state)
{
    assert_int_equal(fetch("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n0\r\n\r\n"), 200);
    assert_string_equal(buffer_string(&client.body), "ab");
    assert_true(http_client_reusable(&client));
    assert_int_equal(fetch("HTTP/1.0 418 \r\n\r\nto end"), 418);
    assert_string_equal(buffer_string(&client.body), "to end");
    assert_false(http_client_reusable(&client));
    assert_int_equal(fetch("HTTP/1.1 200 OK\r\nContent-Length: 1\r\n\r\nand more"), 200);
    assert_false(http_client_reusable(&client));
}

static void test_broken_replies(void **state)
{
    assert_int_equal(fetch(""), -ECONNRESET);
    assert_int_equal(fetch("HTTP/1.1 2"), -ECONNABORTED);
    assert_int_equal(fetch("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nab"), -ECONNABORTED);
    assert_int_equal(fetch("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nab\r\n"),
                     -ECONNABORTED);
    assert_int_equal(fetch("HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\n123456789"), -EFBIG);
    assert_int_equal(fetch("SSH-2.0-x\r\n"), -EBADMSG);
}

static void test_early_reply_stops_an_upload(void **state)
{
    assert_int_equal(http_client_send(&client, &UPLOAD, &err), 0);
    answer("HTTP/1.1 507 Full\r\nContent-Length: 0\r\n\r\n");
    assert_int_equal(http_client_write(&client, "abc", 3, &err), -EPIPE);
    assert_int_equal(http_client_read_head(&client, &err), 507);
    assert_false(http_client_reusable(&client));
}

static void test_text_cannot_split_a_request(void **state)
{
    struct http_client_request request = GET;
    request.headers = (const char *[]){"X-API-Key", "a\r\nB: c", NULL};
    assert_int_equal(http_client_send(&client, &request, &err), -EINVAL);
    request = GET;
    request.target = "/ HTTP/1.1";
    assert_int_equal(http_client_send(&client, &request, &err), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_requests_share_a_connection, reconnect, disconnect),
        cmocka_unit_test_setup_teardown(test_reply_framings, reconnect, disconnect),
        cmocka_unit_test_setup_teardown(test_broken_replies, reconnect, disconnect),
        cmocka_unit_test_setup_teardown(test_early_reply_stops_an_upload, reconnect, disconnect),
        cmocka_unit_test_setup_teardown(test_text_cannot_split_a_request, reconnect, disconnect),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
