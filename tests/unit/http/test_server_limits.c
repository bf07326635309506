#include <sys/resource.h>

#include "rig.h"

static void expect_refusal(struct peer *peer, int status, const char *message)
{
    char start[64];
    run_until(peer->ended);
    format_string(start, sizeof(start), "HTTP/1.1 %d ", status);
    assert_contains(text_of(peer), start);
    format_string(start, sizeof(start), "\r\n\r\n{\"code\":%d,\"message\":\"", status);
    assert_contains(text_of(peer), start);
    assert_contains(text_of(peer), message);
}

static void test_bad_heads_are_refused(void **state)
{
    rig_start(&ROOMY);
    expect_refusal(connect_peer("\x16\x03\x01"), 400, "control character");
    expect_refusal(connect_peer(POST("/", "A: b\r\n c")), 400, "folded lines");
    expect_refusal(connect_peer(POST("/", "Transfer-Encoding: gzip")), 501, "chunked");
    struct peer *peer = connect_peer("GET /");
    append_filler(&peer->unsent, 100000);
    expect_refusal(peer, 431, "1024 bytes");
    assert_int_equal(rig.requests, 0);
}

static void test_bad_body_ends_its_exchange(void **state)
{
    rig_start(&ROOMY);
    struct peer *peer = connect_peer(POST("/hold", "Transfer-Encoding: chunked"));
    run_until(rig.held);
    buffer_append_string(&peer->unsent, "1\r\nab\r\n" GET("/smuggled"));
    expect_refusal(peer, 400, "longer than its stated size");
    assert_null(rig.held);
    assert_int_equal(rig.requests, 1);
}

static void test_head_timeout_covers_the_whole_head(void **state)
{
    struct http_limits limits = ROOMY;
    limits.head_timeout_ms = SHORT_MS;
    rig_start(&limits);
    expect_refusal(connect_peer(""), 408, "100 ms");

    struct peer *peer = connect_peer(GET("/first"));
    run_for(2 * SHORT_MS);
    assert_false(peer->ended);
    buffer_append_string(&peer->unsent, "GET /");
    for (int i = 0; i < 100 && !peer->ended; i++) {
        append_filler(&peer->unsent, 1);
        run_for(SHORT_MS / 5);
    }
    assert_true(peer->ended);
    expect_refusal(peer, 408, "100 ms");
}

static void test_body_timeout_counts_silence(void **state)
{
    struct http_limits limits = ROOMY;
    limits.body_timeout_ms = SHORT_MS;
    rig_start(&limits);
    struct peer *peer = connect_peer(POST("/hold", "Content-Length: 100"));
    for (int i = 0; i < 15; i++) {
        append_filler(&peer->unsent, 1);
        run_for(SHORT_MS / 5);
    }
    assert_non_null(rig.held);
    expect_refusal(peer, 408, "stalled for 100 ms");

    peer = connect_peer(POST("/hold", "Content-Length: 1000000"));
    append_filler(&peer->unsent, 500000);
    run_for(3 * SHORT_MS);
    assert_non_null(rig.held);
}

static struct peer *start_large_reply(const char *request)
{
    struct peer *peer = connect_peer(request);
    peer->deaf = true;
    run_until(rig.held);
    autofree_buffer struct buffer filler = {0};
    append_filler(&filler, 32000000);
    http_reply_begin(rig.held, 200, "text/plain", -1);
    http_reply_write(rig.held, filler.data, filler.length);
    return peer;
}

static void test_write_timeout_spares_a_slow_reader(void **state)
{
    struct http_limits limits = ROOMY;
    limits.write_timeout_ms = 3 * SHORT_MS;
    rig_start(&limits);
    struct peer *peer = start_large_reply(GET("/hold"));
    for (int i = 0; i < 40; i++) {
        receive_some(peer, 32768);
        run_for(SHORT_MS / 5);
    }
    assert_non_null(rig.held);
    run_until(!rig.held);
}

static void test_pauses_can_be_allowed(void **state)
{
    struct http_limits limits = ROOMY;
    limits.body_timeout_ms = limits.write_timeout_ms = SHORT_MS;
    rig_start(&limits);
    start_large_reply(POST("/hold", "Transfer-Encoding: chunked"));
    http_allow_pauses(rig.held);
    run_for(3 * SHORT_MS);
    assert_non_null(rig.held);
    http_abort(rig.held);
    run_until(!rig.held);
}

static void test_idle_timeout_spares_a_watched_connection(void **state)
{
    struct http_limits limits = ROOMY;
    limits.idle_timeout_ms = SHORT_MS;
    rig_start(&limits);
    struct peer *watched = connect_peer(GET("/watch"));
    struct peer *plain = connect_peer(GET("/plain"));
    run_until(plain->ended);
    run_for(SHORT_MS);
    assert_false(has(plain, "408 "));
    assert_false(watched->ended);
}

static void test_longest_idle_connection_makes_way(void **state)
{
    struct http_limits limits = ROOMY;
    limits.connections = 2;
    rig_start(&limits);
    struct peer *first = connect_peer(GET("/a"));
    struct peer *second = connect_peer(GET("/b"));
    run_until(has(first, "/a") && has(second, "/b"));
    buffer_append_string(&first->unsent, GET("/again"));
    run_until(has(first, "/again"));

    struct peer *third = connect_peer(GET("/c"));
    run_until(has(third, "/c") && second->ended);
    assert_false(first->ended);
}

static void test_busy_connections_keep_their_place(void **state)
{
    struct http_limits limits = ROOMY;
    limits.connections = 2;
    rig_start(&limits);
    connect_peer(GET("/watch"));
    connect_peer(GET("/hold"));
    run_until(rig.requests == 2);
    expect_refusal(connect_peer(GET("/a")), 503, "limit of 2 connections");
    expect_refusal(connect_peer(GET("/b")), 503, "limit of 2 connections");
    assert_non_null(rig.held);
    assert_int_equal(rig.watched_closes, 0);
}

static void test_lack_of_descriptors_does_not_spin(void **state)
{
    rig_start(&ROOMY);
    struct peer *peer = connect_peer(GET("/later"));
    struct rlimit normal;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &normal), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, normal.rlim_max}), 0);
    int turns = 0;
    for (int64_t end = clock_boot_ms() + 2 * SHORT_MS; clock_boot_ms() < end; turns++)
        event_base_loop(rig.loop, EVLOOP_ONCE);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &normal), 0);
    assert_in_range(turns, 1, 20);
    run_until(has(peer, "/later"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(test_bad_heads_are_refused),
        rig_test(test_bad_body_ends_its_exchange),
        rig_test(test_head_timeout_covers_the_whole_head),
        rig_test(test_body_timeout_counts_silence),
        rig_test(test_write_timeout_spares_a_slow_reader),
        rig_test(test_pauses_can_be_allowed),
        rig_test(test_idle_timeout_spares_a_watched_connection),
        rig_test(test_longest_idle_connection_makes_way),
        rig_test(test_busy_connections_keep_their_place),
        rig_test(test_lack_of_descriptors_does_not_spin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
