#include <sys/un.h>

#include "rig.h"

static void test_request_is_described(void **state)
{
    rig_start(&ROOMY);
    connect_peer(POST("/hold?a=%20&b", "X-Thing:  two words \r\nEmpty:\r\nContent-Length: 2") "hi");
    run_until(rig.held);
    const struct http_request *request = http_request_of(rig.held);
    assert_string_equal(request->method, "POST");
    assert_string_equal(request->query, "a=%20&b");
    assert_int_equal(request->content_length, 2);
    assert_false(request->local);
    assert_string_equal(http_header(rig.held, "x-THING"), "two words");
    assert_string_equal(http_header(rig.held, "empty"), "");
    assert_null(http_header(rig.held, "absent"));

    const char *name, *value;
    assert_true(http_header_at(rig.held, 3, &name, &value));
    assert_string_equal(name, "content-length");
    assert_false(http_header_at(rig.held, 4, &name, &value));
    assert_true(http_body_complete(rig.held));
    assert_string_equal(buffer_string(http_body(rig.held)), "hi");
}

static void test_unix_peer_is_identified(void **state)
{
    struct error err;
    rig_start(&ROOMY);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    socklen_t size = sizeof(address);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    assert_int_equal(bind(listener, (struct sockaddr *)&address, sizeof(sa_family_t)), 0);
    assert_int_equal(getsockname(listener, (struct sockaddr *)&address, &size), 0);
    assert_int_equal(listen(listener, 1), 0);
    assert_int_equal(http_server_listen(rig.server, listener, &err), 0);

    connect_peer_to(&address, size, GET("/hold"));
    run_until(rig.held);
    assert_true(http_request_of(rig.held)->local);
    assert_int_equal(http_request_of(rig.held)->peer_uid, geteuid());
}

static void test_pipelined_requests_take_turns(void **state)
{
    rig_start(&ROOMY);
    struct peer *peer = connect_peer(GET("/hold") GET("/second"));
    for (int i = 0; i < 50; i++)
        buffer_append_string(&peer->unsent, GET("/more"));
    buffer_append_string(&peer->unsent, GET("/last"));
    run_until(rig.held);
    run_for(20);
    assert_int_equal(rig.requests, 1);

    http_reply(rig.held, 200, "text/plain", "/first", 6);
    assert_int_equal(rig.closes, 0);
    run_until(has(peer, "/last"));
    assert_true(strstr(text_of(peer), "/first") < strstr(text_of(peer), "/second"));
    assert_int_equal(rig.closes, 53);
    assert_false(peer->ended);
}

static void test_reply_streams_beside_a_chunked_body(void **state)
{
    rig_start(&ROOMY);
    struct peer *peer = connect_peer(POST("/echo", "Transfer-Encoding: chunked") "3;x=y\r\none\r\n");
    run_until(has(peer, "\r\n\r\n3\r\none\r\n"));
    buffer_append_string(&peer->unsent, "3\r\ntwo\r\n0\r\nTrailer: t\r\n\r\n" GET("/next"));
    run_until(has(peer, "/next"));
    assert_contains(text_of(peer), "3\r\ntwo\r\n0\r\n\r\nHTTP/1.1 200 OK");
}

static void test_empty_body_is_announced(void **state)
{
    rig_start(&ROOMY);
    struct peer *peer = connect_peer(GET("/echo"));
    run_until(has(peer, "\r\n\r\n0\r\n\r\n"));
}

static void count_body(void *exchange)
{
    rig.bodies++;
}

static void count_drain(void *exchange)
{
    assert_false(http_reply_congested(exchange));
    rig.drains++;
}

static const struct http_callbacks COUNTING = {count_body, count_drain, count_close};

static void test_waiting_body_is_announced_to_each_owner(void **state)
{
    rig_start(&ROOMY);
    connect_peer(POST("/hold", "Content-Length: 9") "part");
    run_until(rig.held);
    for (int owners = 0; owners < 2; owners++) {
        http_set_callbacks(rig.held, &COUNTING, rig.held);
        assert_int_equal(rig.bodies, owners);
        run_until(rig.bodies == owners + 1);
    }
}

static void test_continue_waits_for_a_reader(void **state)
{
    rig_start(&ROOMY);
    struct peer *peer = connect_peer(POST("/hold", "Expect: 100-continue\r\nContent-Length: 2"));
    run_until(rig.held);
    run_for(20);
    assert_string_equal(text_of(peer), "");
    http_set_callbacks(rig.held, &COUNTING, rig.held);
    run_until(string_equal(text_of(peer), "HTTP/1.1 100 Continue\r\n\r\n"));

    struct peer *refused = connect_peer(POST("/now", "Expect: 100-continue\r\nContent-Length: 2"));
    run_until(refused->ended);
    assert_false(has(refused, "Continue"));
    assert_contains(text_of(refused), "Connection: close\r\n\r\n/now");
}

static void test_head_and_204_have_no_body(void **state)
{
    rig_start(&ROOMY);
    struct peer *peer = connect_peer("HEAD /unsent HTTP/1.1\r\nHost: a.test\r\n\r\n" GET("/hold") GET("/z"));
    run_until(rig.held);
    http_reply(rig.held, 204, NULL, "unsent", 6);
    run_until(has(peer, "/z"));
    assert_contains(text_of(peer), "Content-Length: 7\r\n\r\nHTTP/1.1 204");
    assert_contains(text_of(peer), "GMT\r\n\r\nHTTP/1.1 200");
    assert_false(has(peer, "unsent"));
}

static void test_http_1_0(void **state)
{
    rig_start(&ROOMY);
    struct peer *peer = connect_peer("GET /a HTTP/1.0\r\nConnection: keep-alive\r\n\r\n"
                                     "POST /echo HTTP/1.0\r\nContent-Length: 3\r\n\r\nraw");
    run_until(peer->ended);
    assert_int_equal(peer->error, 0);
    assert_contains(text_of(peer), "Connection: keep-alive\r\n\r\n/a");
    assert_string_equal(strstr(text_of(peer), "Connection: close"), "Connection: close\r\n\r\nraw");

    peer = connect_peer("GET /hold HTTP/1.0\r\n\r\n");
    run_until(rig.held);
    http_reply_begin(rig.held, 200, "text/plain", -1);
    http_abort(rig.held);
    run_until(peer->ended);
    assert_int_equal(peer->error, ECONNRESET);
}

static void test_abort_sends_what_was_written(void **state)
{
    rig_start(&ROOMY);
    struct peer *peer = connect_peer(GET("/hold"));
    run_until(rig.held);
    http_reply_begin(rig.held, 200, "text/plain", -1);
    http_reply_write(rig.held, "some", 4);
    http_abort(rig.held);
    http_reply_end(rig.held);
    run_until(peer->ended);
    assert_string_equal(strstr(text_of(peer), "\r\n\r\n"), "\r\n\r\n4\r\nsome\r\n");
}

static void test_reply_keeps_to_its_length(void **state)
{
    rig_start(&ROOMY);
    for (size_t size = 2; size <= 4; size++) {
        struct peer *peer = connect_peer(GET("/hold") GET("/next"));
        run_until(rig.held);
        http_reply_begin(rig.held, 200, "text/plain", 3);
        http_reply_write(rig.held, "abcd", size);
        http_reply_end(rig.held);
        run_until(peer->ended || has(peer, "/next"));
        assert_int_equal(has(peer, "/next"), size == 3);
    }
}

static void test_header_cannot_split_a_reply(void **state)
{
    rig_start(&ROOMY);
    const char *const values[] = {"plain", "a\r\nInjected: yes"};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        struct peer *peer = connect_peer(GET("/hold"));
        run_until(rig.held);
        http_reply_header(rig.held, "X-Value", values[i]);
        http_reply(rig.held, 204, NULL, NULL, 0);
        run_until(!rig.held && (peer->ended || peer->received.length > 0));
        assert_int_equal(has(peer, "X-Value"), i == 0);
    }
}

static void test_early_reply_keeps_a_connection_with_little_to_discard(void **state)
{
    rig_start(&ROOMY);
    struct peer *peer = connect_peer(POST("/early", "Content-Length: 500000"));
    run_until(has(peer, "/early"));
    append_filler(&peer->unsent, 500000);
    buffer_append_string(&peer->unsent, GET("/next"));
    run_until(has(peer, "/next"));
}

static void test_early_reply_reaches_a_peer_that_sends_first(void **state)
{
    rig_start(&ROOMY);
    const char *const heads[] = {POST("/early", "Content-Length: 16777216"),
                                 POST("/early", "Transfer-Encoding: chunked") "1000000\r\n"};
    for (size_t i = 0; i < COUNT_OF(heads); i++) {
        struct peer *peer = connect_peer(heads[i]);
        append_filler(&peer->unsent, 16777216);
        peer->deaf = true;
        run_until(peer->unsent.length == 0 || peer->error);
        peer->deaf = false;
        run_until(peer->ended);
        assert_int_equal(peer->error, 0);
        assert_contains(text_of(peer), "/early");
    }
}

static void test_unconsumed_body_stops_reading(void **state)
{
    rig_start(&ROOMY);
    struct peer *peer = connect_peer(POST("/hold", "Content-Length: 8000000"));
    append_filler(&peer->unsent, 8000000);
    run_until(rig.held && http_body(rig.held)->length >= 256 * 1024);
    run_for(50);
    assert_true(http_body(rig.held)->length <= 384 * 1024);

    size_t total = 0;
    while (total < 8000000) {
        run_until(http_body(rig.held)->length > 0);
        total += http_body(rig.held)->length;
        http_body_consume(rig.held, http_body(rig.held)->length);
    }
    assert_true(http_body_complete(rig.held));
}

static void test_congestion_ends_with_a_drain(void **state)
{
    rig_start(&ROOMY);
    struct peer *peer = connect_peer(GET("/hold"));
    peer->deaf = true;
    run_until(rig.held);
    http_set_callbacks(rig.held, &COUNTING, rig.held);
    http_reply_begin(rig.held, 200, "text/plain", -1);
    assert_false(http_reply_congested(rig.held));

    autofree_buffer struct buffer filler = {0};
    /* Little enough that the kernel would take it all, if it were allowed to. */
    append_filler(&filler, 1000000);
    assert_int_equal(setsockopt(peer->fd, SOL_SOCKET, SO_RCVBUF, &(int){65536}, sizeof(int)), 0);
    http_reply_write(rig.held, filler.data, filler.length);
    run_for(30);
    assert_true(http_reply_congested(rig.held));
    assert_int_equal(rig.drains, 0);
    peer->deaf = false;
    run_until(rig.drains > 0);
}

static void test_departure_is_noticed_while_a_reply_is_pending(void **state)
{
    rig_start(&ROOMY);
    struct peer *peer = connect_peer(GET("/hold") GET("/unread"));
    run_until(rig.held);
    close_fd(&peer->fd);
    run_until(!rig.held && http_server_connection_count(rig.server) == 0);

    peer = connect_peer(POST("/hold", "Content-Length: 8000000"));
    append_filler(&peer->unsent, 8000000);
    run_until(rig.held && http_body(rig.held)->length >= 256 * 1024);
    struct linger reset = {.l_onoff = 1};
    assert_int_equal(setsockopt(peer->fd, SOL_SOCKET, SO_LINGER, &reset, sizeof(reset)), 0);
    close_fd(&peer->fd);
    run_until(!rig.held);
    assert_int_equal(rig.requests, 2);
}

static void test_half_closed_peer_gets_ready_replies(void **state)
{
    rig_start(&ROOMY);
    struct peer *peer = connect_peer("");
    static const char requests[] = GET("/one") GET("/two");
    assert_int_equal(send(peer->fd, requests, strlen(requests), 0), strlen(requests));
    assert_int_equal(shutdown(peer->fd, SHUT_WR), 0);
    run_until(peer->ended);
    assert_contains(text_of(peer), "/two");
}

static void test_watcher_hears_of_the_close(void **state)
{
    rig_start(&ROOMY);
    struct peer *peer = connect_peer(GET("/watch") GET("/hold"));
    run_until(rig.held);
    assert_null(http_connection_watch(rig.held, count_watched_close, NULL));
    assert_int_equal(rig.watched_closes, 0);
    close_fd(&peer->fd);
    run_until(http_server_connection_count(rig.server) == 0);
    assert_int_equal(rig.watched_closes, 1);

    peer = connect_peer(GET("/hold"));
    run_until(rig.held);
    http_connection_unwatch(http_connection_watch(rig.held, count_watched_close, NULL));
    close_fd(&peer->fd);
    run_until(http_server_connection_count(rig.server) == 0);
    assert_int_equal(rig.watched_closes, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(test_request_is_described),
        rig_test(test_unix_peer_is_identified),
        rig_test(test_pipelined_requests_take_turns),
        rig_test(test_reply_streams_beside_a_chunked_body),
        rig_test(test_empty_body_is_announced),
        rig_test(test_waiting_body_is_announced_to_each_owner),
        rig_test(test_continue_waits_for_a_reader),
        rig_test(test_head_and_204_have_no_body),
        rig_test(test_http_1_0),
        rig_test(test_abort_sends_what_was_written),
        rig_test(test_reply_keeps_to_its_length),
        rig_test(test_header_cannot_split_a_reply),
        rig_test(test_early_reply_keeps_a_connection_with_little_to_discard),
        rig_test(test_early_reply_reaches_a_peer_that_sends_first),
        rig_test(test_unconsumed_body_stops_reading),
        rig_test(test_congestion_ends_with_a_drain),
        rig_test(test_departure_is_noticed_while_a_reply_is_pending),
        rig_test(test_half_closed_peer_gets_ready_replies),
        rig_test(test_watcher_hears_of_the_close),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
