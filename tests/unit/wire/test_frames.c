#include <signal.h>

#include "wire/stream.h"

#include "../base/support.h"

#define autoclose_stream __attribute__((cleanup(stream_close)))

static uint8_t noise[FRAME_PAYLOAD_MAX + 1];

static ssize_t parse(const void *data, size_t size)
{
    struct frame frame;
    return frame_parse(data, size, &frame);
}

/* The next frame that is not void. It lasts until the next call. */
static struct frame receive(struct stream *sender, struct stream *receiver)
{
    for (int turns = 0; turns < 10000; turns++) {
        struct frame frame;
        size_t size;
        int r = stream_peek(receiver, &frame, &size);
        assert_true(r >= 0);
        if (r == 0) {
            assert_int_equal(stream_flush(sender), 0);
            assert_int_equal(stream_fill(receiver), 0);
            continue;
        }
        static uint8_t payload[FRAME_PAYLOAD_MAX];
        if (frame.payload.size > 0)
            frame.payload.data = memcpy(payload, frame.payload.data, frame.payload.size);
        buffer_consume(&receiver->received, size);
        if (frame.type != FRAME_VOID)
            return frame;
    }
    fail_msg("no frame came");
    abort();
}

static void test_the_layout_is_fixed(void **state)
{
    static const char expected[] = "\xb7\7\2\0\0\0\4\3\2\1hi\xe5";
    autofree_buffer struct buffer out = {0};
    frame_append(&out, FRAME_ITEM, 0x01020304, "hi", 2);
    assert_int_equal(out.length, sizeof(expected) - 1);
    assert_memory_equal(out.data, expected, out.length);
    for (size_t size = 0; size < out.length; size++)
        assert_int_equal(parse(out.data, size), 0);
    assert_int_equal(parse(out.data, out.length), out.length);
}

static void test_nonsense_is_refused_without_waiting_for_more(void **state)
{
    assert_int_equal(parse(BYTES("x")), -EPROTO);
    assert_int_equal(parse(BYTES("\xb7\7\0\0\0\0\1\0\0\0x")), -EPROTO);
    assert_int_equal(parse(BYTES("\xb7\7\1\0\4\0\1\0\0\0")), -EPROTO);
    assert_int_equal(parse(BYTES("\xb7\7\0\0\4\0\1\0\0\0")), 0);
}

static void test_too_large_a_payload_fails_the_stream(void **state)
{
    autoclose_stream struct stream stream = {.fd = -1};
    stream_send_control(&stream, FRAME_OPEN, 1, noise, FRAME_PAYLOAD_MAX + 1);
    assert_int_equal(stream_backlog(&stream), 0);
    assert_int_equal(stream_flush(&stream), -ENOMEM);
}

static void resume_after(size_t payload_size, size_t written)
{
    autoclose_stream struct stream sender = {0}, receiver = {0};
    open_pair(SOCK_STREAM, &sender.fd, &receiver.fd);
    frame_append(&receiver.received, FRAME_OPEN, 1, noise, payload_size);
    buffer_truncate(&receiver.received, written);

    stream_send_padding(&sender);
    stream_send_control(&sender, FRAME_HELLO, 2, "next", 4);
    if (written == payload_size + FRAME_OVERHEAD)
        assert_int_equal(receive(&sender, &receiver).type, FRAME_OPEN);
    struct frame frame = receive(&sender, &receiver);
    assert_int_equal(frame.type, FRAME_HELLO);
    assert_memory_equal(frame.payload.data, "next", 4);
}

static void test_padding_voids_a_frame_cut_at_any_byte(void **state)
{
    for (size_t written = 0; written <= 20 + FRAME_OVERHEAD; written++) {
        resume_after(20, written);
        resume_after(FRAME_PAYLOAD_MAX - 1, written);
        resume_after(FRAME_PAYLOAD_MAX, written);
        resume_after(FRAME_PAYLOAD_MAX, FRAME_SIZE_MAX - written);
    }
}

static void test_control_overtakes_bulk_which_keeps_its_order(void **state)
{
    autoclose_stream struct stream sender = {0}, receiver = {0};
    open_pair(SOCK_STREAM, &sender.fd, &receiver.fd);
    size_t sizes[40];
    for (uint32_t i = 0; i < COUNT_OF(sizes); i++) {
        sizes[i] = i % 2 ? seeded_below(10) : 70000 + seeded_below(70000);
        stream_send_bulk(&sender, FRAME_DATA, i, noise + i, sizes[i]);
    }
    stream_send_credit(&sender, 99, 1234);

    for (uint32_t i = 0; i < COUNT_OF(sizes); i++) {
        struct frame frame = receive(&sender, &receiver);
        assert_int_equal(frame.channel, i);
        assert_int_equal(frame.payload.size, sizes[i]);
        assert_true(memcmp(frame.payload.data, noise + i, sizes[i]) == 0);
        if (i == 0) {
            frame = receive(&sender, &receiver);
            assert_int_equal(frame.type, FRAME_CREDIT);
            assert_int_equal(get_u32(&frame.payload), 1234);
        }
    }
    assert_int_equal(stream_backlog(&sender), 0);
}

static void test_a_peer_that_leaves_is_noticed_both_ways(void **state)
{
    autoclose_stream struct stream stream = {0};
    int peer;
    open_pair(SOCK_STREAM, &stream.fd, &peer);
    assert_int_equal(stream_fill(&stream), 0);
    close_fd(&peer);
    assert_int_equal(stream_fill(&stream), -EPIPE);
    stream_send_credit(&stream, 1, 1);
    assert_int_equal(stream_flush(&stream), -EPIPE);
}

int main(void)
{
    require(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    seeded_fill(noise, sizeof(noise));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_layout_is_fixed),
        cmocka_unit_test(test_nonsense_is_refused_without_waiting_for_more),
        cmocka_unit_test(test_too_large_a_payload_fails_the_stream),
        cmocka_unit_test(test_padding_voids_a_frame_cut_at_any_byte),
        cmocka_unit_test(test_control_overtakes_bulk_which_keeps_its_order),
        cmocka_unit_test(test_a_peer_that_leaves_is_noticed_both_ways),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
