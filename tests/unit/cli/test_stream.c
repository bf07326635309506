#include "cli/outcome.h"
#include "cli/stream.h"

#include "../http/support.h"

static struct error err;

static void add_frame(struct buffer *input, uint8_t kind, const char *payload)
{
    const uint8_t head[] = {kind, 0, 0, 0, (uint8_t)strlen(payload)};
    buffer_append(input, head, sizeof(head));
    buffer_append_string(input, payload);
}

static int note_output(void *notes, int fd, const uint8_t *data, size_t size, struct error *unused)
{
    buffer_printf(notes, "%d:%.*s ", fd, (int)size, (const char *)data);
    return 0;
}

static int note_start(void *notes, json_int_t pid, struct error *unused)
{
    buffer_printf(notes, "pid:%d ", (int)pid);
    return 0;
}

static void note_gap(void *notes, json_int_t dropped)
{
    buffer_printf(notes, "gap:%d ", (int)dropped);
}

static void test_frames_arrive_in_any_pieces(void **state)
{
    autofree_buffer struct buffer frames = {0}, input = {0}, notes = {0};
    add_frame(&frames, 16, "{\"pid\":7}");
    add_frame(&frames, 1, "out");
    add_frame(&frames, 18, "");
    add_frame(&frames, 200, "unknown");
    add_frame(&frames, 2, "err");
    add_frame(&frames, 17, "{\"dropped\":9}");
    add_frame(&frames, 3, "tty");
    add_frame(&frames, 19, "{\"exit_code\":0}");
    add_frame(&frames, 1, "late");

    autofree_stream struct stream stream = {0};
    struct stream_sink sink = {note_output, note_start, note_gap, &notes};
    for (size_t i = 0; i < frames.length; i++) {
        buffer_append(&input, frames.data + i, 1);
        assert_int_equal(stream_feed(&stream, &input, &sink, &err), 0);
    }
    assert_string_equal(buffer_string(&notes), "pid:7 1:out 2:err gap:9 1:tty ");
    assert_non_null(stream.end);
}

static void test_bad_frames(void **state)
{
    autofree_buffer struct buffer input = {0};
    autofree_stream struct stream stream = {0};
    struct stream_sink sink = {0};
    buffer_append(&input, "\1\1\0\0\1", 5);
    assert_int_equal(stream_feed(&stream, &input, &sink, &err), -EBADMSG);
    buffer_truncate(&input, 0);
    add_frame(&input, 19, "0");
    assert_int_equal(stream_feed(&stream, &input, &sink, &err), -EBADMSG);
    buffer_truncate(&input, 0);
    add_frame(&input, 20, "{\"message\":\"why\"}");
    assert_int_equal(stream_feed(&stream, &input, &sink, &err), -EREMOTEIO);
    assert_string_equal(err.message, "why");
    assert_null(stream.end);
}

static void test_exit_statuses(void **state)
{
    static const struct {
        const char *end;
        int status;
    } cases[] = {
        {"{\"exit_code\":0,\"signal\":null,\"reason\":null}", 0},
        {"{\"exit_code\":3}", 3},
        {"{\"exit_code\":null,\"signal\":15}", 143},
        {"{\"exit_code\":0,\"reason\":{\"code\":\"memory_limit\"}}", 0},
        {"{\"exit_code\":1,\"reason\":{\"code\":\"disk_limit\"}}", 137},
        {"{\"signal\":9,\"reason\":{\"code\":\"command_timeout\"}}", 124},
        {"{\"reason\":{\"code\":\"lifetime\"}}", 124},
        {"{\"reason\":{\"code\":\"killed\"}}", 137},
        {"{\"reason\":{\"code\":\"anything_else\"}}", 125},
        {"{\"exit_code\":null,\"signal\":null}", 125},
        {"{\"exit_code\":256}", 125},
        {"{\"signal\":128}", 125},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        autojson json_t *end = json_loads(cases[i].end, 0, NULL);
        struct outcome outcome = outcome_begin(false);
        outcome_set_end(&outcome, end);
        assert_int_equal(outcome_finish(&outcome), cases[i].status);
    }

    static const char *const failures[] = {"timeout", "not_executable", "command_not_found"};
    for (size_t i = 0; i < COUNT_OF(failures); i++) {
        struct outcome outcome = outcome_begin(false);
        outcome_set_failure(&outcome, failures[i], "an expected failure", NULL);
        assert_string_equal(json_string_member(outcome.reason, "code"), failures[i]);
        assert_int_equal(outcome_finish(&outcome), 125 + i);
    }
}

static void test_capture_keeps_both_ends(void **state)
{
    struct capture capture = {0};
    autofree_buffer struct buffer text = {0};
    buffer_printf(&text, "A%0*dZ", 2 * CAPTURE_PART_SIZE - 2, 0);
    capture_add(&capture, text.data, text.length);
    autojson json_t *whole = capture_to_json(&capture);
    assert_string_equal(json_string_value(whole), buffer_string(&text));

    capture_add(&capture, (const uint8_t *)"e\xff", 2);
    autojson json_t *cut = capture_to_json(&capture);
    const char *kept = json_string_value(cut);
    assert_int_equal(kept[0], 'A');
    assert_non_null(after_prefix(kept + CAPTURE_PART_SIZE, "\n[berm: 2 bytes dropped]\n0"));
    assert_string_equal(strchr(kept, 'Z'), "Ze\xef\xbf\xbd");
    capture_free(&capture);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_frames_arrive_in_any_pieces),
        cmocka_unit_test(test_bad_frames),
        cmocka_unit_test(test_exit_statuses),
        cmocka_unit_test(test_capture_keeps_both_ends),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
