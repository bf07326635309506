#include <signal.h>
#include <sys/ioctl.h>

#include "base/clock.h"
#include "sandbox/agent_link.h"

#include "../base/support.h"
#include "mock_agent.h"

struct request {
    struct agent_channel channel;
    size_t item_bytes;
    int credits, endings, code;
    char text[64]; /* the result or the message */
    bool acknowledges;
};

static struct {
    struct event_base *loop;
    struct agent_link *link;
    struct stream agent;
    int breaks;
    const char *cause;
    struct request requests[CHANNELS_MAX + 1];
} rig;

static struct request *const first = &rig.requests[0], *const second = &rig.requests[1];
static uint8_t zeros[4 * CHANNEL_WINDOW];

static void on_broken(void *owner, const char *cause)
{
    rig.breaks++;
    rig.cause = cause;
}

static bool on_item(void *owner, struct reader *item)
{
    struct request *request = owner;
    request->item_bytes += item->size;
    if (request->acknowledges)
        agent_channel_acknowledge(&request->channel);
    return get_u8(item) != '!';
}

static void on_done(void *owner, int code, const char *message, struct reader *result)
{
    struct request *request = owner;
    request->endings++;
    request->code = code;
    copy_string(request->text, sizeof(request->text), code ? message : get_string(result));
}

static void on_credit(void *owner)
{
    ((struct request *)owner)->credits++;
}

static int try_open(struct request *request, enum agent_operation operation, size_t argument_size)
{
    static const struct channel_callbacks callbacks = {on_item, on_done, on_credit};
    struct error err;
    return agent_channel_open(rig.link, &request->channel, operation,
                              &(struct buffer){.data = zeros, .length = argument_size}, &callbacks, request,
                              &err);
}

/* Runs until the link has read all that the agent sent, or has broken. */
static void settle(void)
{
    int unread;
    do {
        assert_int_equal(stream_flush(&rig.agent), 0);
        assert_true(event_base_loop(rig.loop, EVLOOP_NONBLOCK) >= 0);
        assert_int_equal(ioctl(rig.agent.fd, TIOCOUTQ, &unread), 0);
    } while (!rig.breaks && (unread > 0 || stream_backlog(&rig.agent) > 0));
}

static struct frame expect(enum frame_type type)
{
    struct frame frame = {0};
    for (int turns = 0; turns < 100 && !agent_receive(&rig.agent, &frame); turns++)
        settle();
    assert_int_equal(frame.type, type);
    return frame;
}

static void say(enum frame_type type, uint32_t channel, const void *payload, size_t size)
{
    stream_send_control(&rig.agent, type, channel, payload, size);
    settle();
}

static uint32_t open_request(struct request *request, enum agent_operation operation)
{
    assert_int_equal(try_open(request, operation, 0), 0);
    struct frame frame = expect(FRAME_OPEN);
    assert_int_equal(get_u8(&frame.payload), operation);
    return frame.channel;
}

static int stop(void **state)
{
    agent_link_free(rig.link);
    if (rig.loop) {
        event_base_free(rig.loop);
        stream_close(&rig.agent);
    }
    memset(&rig, 0, sizeof(rig));
    return 0;
}

static void start_ungreeted(bool inherited)
{
    stop(NULL);
    int ours;
    open_pair(SOCK_STREAM, &ours, &rig.agent.fd);
    rig.loop = event_base_new();
    rig.link = agent_link_new(rig.loop, inherited, on_broken, NULL);
    assert_int_equal(agent_link_attach(rig.link, ours), 0);
}

static int start(void **state)
{
    start_ungreeted(false);
    struct frame hello = expect(FRAME_HELLO);
    agent_answer_hello(&rig.agent, &hello);
    settle();
    return rig.breaks;
}

#define link_test(function) cmocka_unit_test_setup_teardown(function, start, stop)

static void test_answers_reach_their_own_requests(void **state)
{
    uint32_t one = open_request(first, AGENT_READ_FILE), two = open_request(second, AGENT_STAT);
    say(FRAME_ITEM, one, BYTES("item"));
    say(FRAME_DONE, two, BYTES("\2\0\0\0\5\0\0\0gone\0"));
    say(FRAME_DONE, one, BYTES("\0\0\0\0\3\0\0\0ok\0"));
    say(FRAME_DONE, one, BYTES("\2\0\0\0\6\0\0\0again\0"));

    assert_true(first->item_bytes == 4 && first->endings == 1 && first->code == 0);
    assert_string_equal(first->text, "ok");
    assert_true(second->item_bytes == 0 && second->endings == 1 && second->code == -ENOENT);
    assert_string_equal(second->text, "gone");
    assert_int_equal(rig.breaks, 0);
}

static void test_nonsense_breaks_the_link_once(void **state)
{
    static const struct {
        const char *name;
        int type; /* -1 for bytes that are no frame */
        const char *payload;
        size_t size;
    } rows[] = {
        {"no frame", -1, BYTES("GET / HTTP/1.1")},
        {"a huge frame", -1, BYTES("\xb7\7\xff\xff\xff\x7f\1\0\0\0")},
        {"an unknown type", 99, BYTES("")},
        {"a request", FRAME_OPEN, BYTES("\0\0\0\0")},
        {"a second greeting", FRAME_HELLO, BYTES("\0\0\0\0")},
        {"an item that its reader rejects", FRAME_ITEM, BYTES("!")},
        {"half a code", FRAME_DONE, BYTES("\0\0")},
        {"no message", FRAME_DONE, BYTES("\2\0\0\0")},
        {"a code that would turn positive", FRAME_DONE, BYTES("\xff\xff\xff\xff\1\0\0\0\0")},
        {"the server's own code", FRAME_DONE, BYTES("\x82\0\0\0\1\0\0\0\0")},
        {"half a credit", FRAME_CREDIT, BYTES("\0")},
        {"credit beyond the window", FRAME_CREDIT, BYTES("\1\0\0\0")},
    };
    assert_int_equal(SANDBOX_GONE, 0x82);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_int_equal(start(NULL), 0);
        uint32_t id = open_request(first, AGENT_READ_FILE);
        if (rows[i].type < 0)
            buffer_append(&rig.agent.sending, rows[i].payload, rows[i].size);
        else
            stream_send_control(&rig.agent, rows[i].type, id, rows[i].payload, rows[i].size);
        say(FRAME_DONE, id, BYTES("\0\0\0\0"));
        say(FRAME_DONE, id, BYTES("\0\0\0\0"));
        assert_row(rig.breaks == 1 && first->endings == 0, rows[i].name);
        assert_string_equal(rig.cause, "it sent a malformed frame");

        agent_link_free(move_pointer(rig.link));
        assert_row(first->endings == 1 && first->code == -SANDBOX_GONE, rows[i].name);
    }
}

static void test_an_item_where_none_is_expected_breaks_the_link(void **state)
{
    static const struct channel_callbacks callbacks = {.on_done = on_done};
    struct error err;
    assert_int_equal(agent_channel_open(rig.link, &first->channel, AGENT_SETUP, &(struct buffer){0},
                                        &callbacks, first, &err),
                     0);
    say(FRAME_ITEM, expect(FRAME_OPEN).channel, BYTES("item"));
    assert_int_equal(rig.breaks, 1);
}

static void test_an_agent_cannot_send_past_its_credit(void **state)
{
    const size_t sizes[] = {0, CHUNK_SIZE, FRAME_PAYLOAD_MAX};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_int_equal(start(NULL), 0);
        uint32_t id = open_request(first, AGENT_READ_FILE);
        for (size_t spent = 0; spent < CHANNEL_WINDOW; spent += sizes[i] + FRAME_OVERHEAD)
            stream_send_control(&rig.agent, FRAME_ITEM, id, zeros, sizes[i]);
        settle();
        assert_int_equal(rig.breaks, 0);
        size_t delivered = first->item_bytes;
        say(FRAME_ITEM, id, BYTES("more"));
        assert_int_equal(rig.breaks, 1);
        assert_int_equal(first->item_bytes, delivered);
    }
}

static void test_an_agent_that_keeps_to_its_credit_can_send_any_amount(void **state)
{
    uint32_t id = open_request(first, AGENT_READ_FILE);
    first->acknowledges = true;
    int64_t credit = CHANNEL_WINDOW;
    for (int i = 0; i < 100; i++) {
        while (credit <= 0) {
            struct frame frame = expect(FRAME_CREDIT);
            credit += get_u32(&frame.payload);
            assert_true(credit <= CHANNEL_WINDOW);
        }
        say(FRAME_ITEM, id, zeros, 50000);
        credit -= 50000 + FRAME_OVERHEAD;
    }
    assert_int_equal(first->item_bytes, 100 * 50000);
    assert_int_equal(rig.breaks, 0);
}

static void test_input_waits_for_credit(void **state)
{
    uint32_t id = open_request(first, AGENT_WRITE_FILE);
    assert_int_equal(agent_channel_write(&first->channel, zeros, sizeof(zeros)), CHANNEL_WINDOW);
    assert_int_equal(agent_channel_write(&first->channel, zeros, 1), 0);
    for (size_t got = 0; got < CHANNEL_WINDOW;)
        got += expect(FRAME_DATA).payload.size;

    stream_send_credit(&rig.agent, id, CHUNK_SIZE);
    settle();
    assert_int_equal(first->credits, 1);
    assert_int_equal(agent_channel_write(&first->channel, zeros, 5), 5);
    agent_channel_end_input(&first->channel);
    assert_int_equal(agent_channel_write(&first->channel, zeros, 5), 0);
    assert_int_equal(expect(FRAME_DATA).payload.size, 5);
    expect(FRAME_END);
}

static void test_credit_from_an_agent_that_does_not_read_queues_little(void **state)
{
    uint32_t id = open_request(first, AGENT_INPUT);
    size_t taken = 0;
    for (size_t sent; (sent = agent_channel_write(&first->channel, zeros, CHUNK_SIZE)) > 0; taken += sent) {
        assert_true(taken < 8 << 20);
        stream_send_credit(&rig.agent, id, (uint32_t)sent + FRAME_OVERHEAD);
        settle();
    }

    int credits = first->credits;
    while (taken > 0)
        taken -= expect(FRAME_DATA).payload.size;
    assert_true(first->credits > credits);
    assert_int_equal(agent_channel_write(&first->channel, zeros, 1), 1);
}

static void test_requests_are_refused_while_the_agent_is_behind(void **state)
{
    assert_int_equal(try_open(first, AGENT_START, REQUEST_SIZE_MAX + 1), -E2BIG);
    size_t count = 0;
    while (try_open(&rig.requests[count], AGENT_START, REQUEST_SIZE_MAX) == 0) {
        assert_true(++count * REQUEST_SIZE_MAX < 8 << 20);
        settle();
    }
    assert_int_equal(try_open(&rig.requests[count], AGENT_STAT, 0), -EAGAIN);
    for (size_t i = 0; i < count; i++)
        expect(FRAME_OPEN);
    assert_int_equal(try_open(&rig.requests[count], AGENT_STAT, 0), 0);
    assert_int_equal(rig.breaks, 0);
}

static void test_an_agent_that_floods_without_reading_breaks_the_link(void **state)
{
    uint32_t id = open_request(first, AGENT_READ_FILE);
    say(FRAME_ITEM, id, zeros, CHUNK_SIZE);
    /* The credit for an item, over and over: sending that many items would take minutes. */
    for (size_t queued = 0; !rig.breaks; queued += FRAME_OVERHEAD + sizeof(uint32_t)) {
        assert_true(queued < 16 << 20);
        first->channel.unacknowledged = CHUNK_SIZE;
        agent_channel_acknowledge(&first->channel);
        if (queued % 10000 == 0)
            settle();
    }
    assert_string_equal(rig.cause, "it stopped reading");
}

static void test_open_requests_are_capped_and_a_cancelled_one_hears_nothing(void **state)
{
    uint32_t id = open_request(first, AGENT_WATCH);
    for (size_t i = 1; i < CHANNELS_MAX; i++)
        open_request(&rig.requests[i], AGENT_WATCH);
    assert_int_equal(try_open(&rig.requests[CHANNELS_MAX], AGENT_WATCH, 0), -EAGAIN);

    agent_channel_close(&first->channel);
    assert_int_equal(expect(FRAME_CANCEL).channel, id);
    assert_int_not_equal(open_request(&rig.requests[CHANNELS_MAX], AGENT_WATCH), id);
    say(FRAME_ITEM, id, BYTES("late"));
    say(FRAME_DONE, id, BYTES("\0\0\0\0"));
    assert_false(first->item_bytes || first->endings || rig.breaks);
}

static void test_silence_ends_only_requests_that_the_agent_owes_an_answer(void **state)
{
    struct request *upload = &rig.requests[2], *held_back = &rig.requests[3];
    uint32_t id = open_request(first, AGENT_STAT);
    open_request(second, AGENT_START);
    second->channel.may_idle = true;
    open_request(upload, AGENT_WRITE_FILE);
    say(FRAME_ITEM, open_request(held_back, AGENT_READ_FILE), zeros, CHANNEL_WINDOW);

    agent_link_expire(rig.link, clock_boot_ms());
    assert_int_equal(first->endings, 0);
    agent_link_expire(rig.link, clock_boot_ms() + AGENT_SILENCE_MS + 1);
    assert_int_equal(first->code, -ETIMEDOUT);
    assert_int_equal(expect(FRAME_CANCEL).channel, id);
    assert_false(second->endings || upload->endings || held_back->endings);

    agent_channel_end_input(&upload->channel);
    agent_channel_acknowledge(&held_back->channel);
    agent_link_expire(rig.link, clock_boot_ms() + AGENT_SILENCE_MS + 1);
    assert_true(upload->code == -ETIMEDOUT && held_back->code == -ETIMEDOUT && second->endings == 0);
}

static void test_what_was_meant_for_an_earlier_server_is_skipped(void **state)
{
    start_ungreeted(true);
    frame_append(&rig.agent.received, FRAME_DATA, 1, zeros, 1000);
    buffer_truncate(&rig.agent.received, 500);
    autofree_buffer struct buffer greeting = {0};
    struct frame hello = expect(FRAME_HELLO);
    frame_append(&greeting, FRAME_HELLO, 0, hello.payload.data, hello.payload.size);
    uint32_t id = open_request(first, AGENT_STAT);

    buffer_append_string(&rig.agent.sending, "the end of a frame");
    say(FRAME_HELLO, 0, BYTES("an earlier nonce\1\0\0\0"));
    say(FRAME_DONE, id, BYTES("\0\0\0\0\6\0\0\0stale\0"));
    for (size_t i = 0; i < greeting.length; i++) {
        put_u8(&rig.agent.sending, greeting.data[i]);
        settle();
    }
    say(FRAME_DONE, id, BYTES("\0\0\0\0\6\0\0\0fresh\0"));
    assert_string_equal(first->text, "fresh");
    assert_int_equal(rig.breaks, 0);
}

static void test_the_wait_for_a_greeting_is_bounded(void **state)
{
    start_ungreeted(true);
    for (size_t sent = 0; !rig.breaks; sent += sizeof(zeros)) {
        assert_true(sent < 32 << 20);
        buffer_append(&rig.agent.sending, zeros, sizeof(zeros));
        settle();
    }
}

static void test_the_nonce_must_come_in_a_whole_greeting(void **state)
{
    for (int versionless = 0; versionless < 2; versionless++) {
        start_ungreeted(false);
        struct reader hello = expect(FRAME_HELLO).payload;
        say(versionless ? FRAME_HELLO : FRAME_ITEM, 0, hello.data,
            versionless ? HELLO_NONCE_SIZE : hello.size);
        assert_int_equal(rig.breaks, 1);
    }
}

static void test_an_agent_that_leaves_breaks_the_link(void **state)
{
    close_fd(&rig.agent.fd);
    assert_true(event_base_loop(rig.loop, EVLOOP_NONBLOCK) >= 0);
    assert_string_equal(rig.cause, "its stream closed");
}

int main(void)
{
    require(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    const struct CMUnitTest tests[] = {
        link_test(test_answers_reach_their_own_requests),
        link_test(test_nonsense_breaks_the_link_once),
        link_test(test_an_item_where_none_is_expected_breaks_the_link),
        link_test(test_an_agent_cannot_send_past_its_credit),
        link_test(test_an_agent_that_keeps_to_its_credit_can_send_any_amount),
        link_test(test_input_waits_for_credit),
        link_test(test_credit_from_an_agent_that_does_not_read_queues_little),
        link_test(test_requests_are_refused_while_the_agent_is_behind),
        link_test(test_an_agent_that_floods_without_reading_breaks_the_link),
        link_test(test_open_requests_are_capped_and_a_cancelled_one_hears_nothing),
        link_test(test_silence_ends_only_requests_that_the_agent_owes_an_answer),
        link_test(test_what_was_meant_for_an_earlier_server_is_skipped),
        link_test(test_the_wait_for_a_greeting_is_bounded),
        link_test(test_the_nonce_must_come_in_a_whole_greeting),
        link_test(test_an_agent_that_leaves_breaks_the_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
