#include "gateway/websocket.h"

#include "../base/support.h"

static void overwrite_each(const char *text, const char *secret, char *expected)
{
    for (const char *match = text; (match = strcasestr(match, secret)); match++)
        memset(expected + (match - text), '*', strlen(secret));
}

/* A small alphabet makes secrets overlap each other and themselves. */
static void test_however_a_stream_is_cut_it_comes_out_the_same(void **state)
{
    static const char *const secrets[] = {"abab", "ababb-a", "b a"};
    for (int round = 0; round < 3000; round++) {
        char text[48] = "", expected[sizeof(text)];
        size_t length = seeded_below(sizeof(text));
        for (size_t i = 0; i < length; i++)
            text[i] = "ababaB- \n"[seeded_below(9)];
        memcpy(expected, text, sizeof(text));
        struct scrubber scrubber = {0};
        for (size_t i = 0; i < COUNT_OF(secrets); i++) {
            scrubber_add(&scrubber, secrets[i]);
            overwrite_each(text, secrets[i], expected);
        }

        autofree_buffer struct buffer out = {0};
        for (size_t at = 0, size; at < length; at += size)
            scrubber_feed(&scrubber, text + at, size = seeded_below(length - at + 1), &out);
        scrubber_flush(&scrubber, &out);
        assert_row(string_equal(buffer_string(&out), expected), text);
        scrubber_free(&scrubber);
    }
}

static size_t released(const char *secret, const char *text)
{
    struct scrubber scrubber = {0};
    autofree_buffer struct buffer out = {0};
    scrubber_add(&scrubber, secret);
    scrubber_feed(&scrubber, text, strlen(text), &out);
    scrubber_free(&scrubber);
    return out.length;
}

static void test_what_is_held_back_says_nothing_about_a_guess(void **state)
{
    assert_int_equal(released("sk-right", "guess: sk-r"), strlen("guess: "));
    assert_int_equal(released("sk-right", "guess: sk-w"), strlen("guess: "));
    assert_int_equal(released("sk-right", "guess: sk-r\n"), strlen("guess: sk-r\n"));
    assert_int_equal(released("sk-right", "0123456789"), 3);
}

static int scrub_frames(const void *frames, size_t size, size_t step, struct buffer *out)
{
    struct scrubber scrubber = {0};
    struct websocket websocket = {0};
    autofree_buffer struct buffer in = {0};
    scrubber_add(&scrubber, "secret");
    int r = 0;
    for (size_t at = 0; at < size && r == 0; at += step) {
        buffer_append(&in, (const char *)frames + at, size - at < step ? size - at : step);
        r = websocket_scrub(&websocket, &scrubber, &in, out);
    }
    scrubber_free(&scrubber);
    return r;
}

static void test_whole_frames_keep_their_form(void **state)
{
    static const struct {
        const char *header;
        size_t header_size, payload_size;
    } frames[] = {{BYTES("\x81\0"), 0},
                  {BYTES("\x82\x7d"), 125},
                  {BYTES("\x82\x7e\0\x7e"), 126},
                  {BYTES("\x82\x7f\0\0\0\0\0\1\0\0"), 65536},
                  {BYTES("\x88\2"), 2}};
    autofree_buffer struct buffer in = {0}, out = {0};
    for (size_t i = 0; i < COUNT_OF(frames); i++) {
        buffer_append(&in, frames[i].header, frames[i].header_size);
        for (size_t j = 0; j < frames[i].payload_size; j++)
            buffer_append(&in, "x", 1);
    }
    assert_int_equal(scrub_frames(in.data, in.length, in.length, &out), 0);
    assert_int_equal(out.length, in.length);
    assert_memory_equal(out.data, in.data, in.length);
}

static void test_a_secret_is_found_across_fragments_and_in_control_frames(void **state)
{
    static const char expected[] = "\x01\2a \x89\6******\x80\6******";
    autofree_buffer struct buffer out = {0};
    assert_int_equal(scrub_frames(BYTES("\x01\5a sec\x89\6secret\x80\3ret"), 99, &out), 0);
    assert_int_equal(out.length, sizeof(expected) - 1);
    assert_memory_equal(out.data, expected, out.length);
}

static void test_frames_that_cannot_be_read_are_refused(void **state)
{
    autofree_buffer struct buffer out = {0};
    assert_int_equal(scrub_frames(BYTES("\xc1\1x"), 1, &out), -EPROTO);
    assert_int_equal(scrub_frames(BYTES("\x81\x81keysx"), 1, &out), -EPROTO);
    assert_int_equal(scrub_frames(BYTES("\x89\x7e\0\1x"), 1, &out), -EPROTO);
    assert_int_equal(out.length, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_however_a_stream_is_cut_it_comes_out_the_same),
        cmocka_unit_test(test_what_is_held_back_says_nothing_about_a_guess),
        cmocka_unit_test(test_whole_frames_keep_their_form),
        cmocka_unit_test(test_a_secret_is_found_across_fragments_and_in_control_frames),
        cmocka_unit_test(test_frames_that_cannot_be_read_are_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
