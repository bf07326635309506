#include <zlib.h>

#include "rig.h"

#include "../base/support.h"

#define RUN HEAD("POST /berm/v1/sandboxes/@/commands"), BYTES("{\"argv\": [\"true\"]}")
#define DOWNLOAD ENVD("GET /files?path=a"), BYTES("")

/* Frames for agent_play(). */
#define STARTED "\7\x0d\4\x09\0\0\0\0\0\0\0\0\0\0\0"
#define OUTPUT "\7\3\1hi"
#define EXITED(status) "\x08\x09\0\0\0\0\1" status "\0\0"
#define FILE_SIZE(size) "\7\x08" size "\0\0\0\0\0\0\0"
#define DONE "\x08\4\0\0\0\0"

static struct reader script;
static size_t uploaded;

static void play_script(struct frame *frame)
{
    if (frame->type == FRAME_OPEN)
        agent_play(frame->channel, script);
}

static int ask(const char *head, const char *body, size_t body_size, const char *frames, size_t frames_size)
{
    rig_provide_sandbox();
    rig.on_frame = play_script;
    script = (struct reader){.data = (const uint8_t *)frames, .size = frames_size};
    int status = rig_ask(head, body, body_size);
    require_sound_reply();
    return status;
}

static bool reply_has(const char *text)
{
    return memmem(buffer_string(&rig.reply.body), rig.reply.body.length, text, strlen(text)) != NULL;
}

static void assert_ended_by(const char *code)
{
    assert_null(rig_sandbox());
    assert_int_equal(rig_ask(HEAD("GET /berm/v1/sandboxes/@"), NULL, 0), 200);
    autojson json_t *record = json_loads(buffer_string(&rig.reply.body), 0, NULL);
    assert_string_equal(json_string_member(json_object_get(record, "reason"), "code"), code);
}

/* In the database or its log. */
static bool is_on_disk(const char *text)
{
    autofree_buffer struct buffer files = {0};
    assert_int_equal(read_file_at(rig.scratch.fd, "berm.db", 1 << 26, &files), 0);
    assert_int_equal(read_file_at(rig.scratch.fd, "berm.db-wal", 1 << 26, &files), 0);
    return memmem(files.data, files.length, text, strlen(text)) != NULL;
}

static int start(void **state)
{
    rig_start();
    rig_provide_sandbox();
    return 0;
}

static int stop(void **state)
{
    rig_stop();
    return 0;
}

#define rig_test(function) cmocka_unit_test_setup_teardown(function, start, stop)

static void test_sound_answers_are_passed_on(void **state)
{
    assert_int_equal(ask(RUN, BYTES(STARTED OUTPUT EXITED("\0\3"))), 200);
    assert_true(rig.reply.whole && reply_has("hi") &&
                reply_has("\"exit_code\":3,\"signal\":null,\"reason\":null"));
    assert_int_equal(ask(DOWNLOAD, BYTES(FILE_SIZE("\3") OUTPUT DONE)), 200);
    assert_true(rig.reply.whole);
    assert_string_equal(buffer_string(&rig.reply.body), "\1hi");
    assert_non_null(rig_sandbox());
}

static void test_an_item_that_makes_no_sense_ends_the_sandbox(void **state)
{
    static const struct {
        const char *name, *head, *body;
        size_t body_size;
        const char *frames;
        size_t frames_size;
    } rows[] = {
        {"output before the start", RUN, BYTES(OUTPUT)},
        {"two starts", RUN, BYTES(STARTED STARTED)},
        {"half a start", RUN, BYTES("\7\2\4\1")},
        {"a forged end of berm's stream", RUN, BYTES(STARTED "\7\3\x13{}")},
        {"more than the file's size", DOWNLOAD, BYTES(FILE_SIZE("\2") OUTPUT)},
        {"a negative size", DOWNLOAD, BYTES("\7\x08\0\0\0\0\0\0\0\x80")},
        {"half an entry", HEAD("GET /berm/v1/sandboxes/@/entries?path=a"), BYTES(""),
         BYTES("\7\5\1\0\0\0\0")},
        {"an unknown change", UNARY("filesystem.Filesystem/GetWatcherEvents"),
         BYTES("{\"watcherId\": \"1\"}"), BYTES("\7\6\5\1\0\0\0\0")},
        {"an item in place of a result", UNARY("filesystem.Filesystem/Stat"), BYTES("{}"), BYTES(OUTPUT)},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        ask(rows[i].head, rows[i].body, rows[i].body_size, rows[i].frames, rows[i].frames_size);
        assert_row(!rig.reply.whole || reply_has("malformed answer"), rows[i].name);
        assert_ended_by("agent_failed");
    }
}

static void test_half_an_answer_never_passes_for_success(void **state)
{
    ask(DOWNLOAD, BYTES(FILE_SIZE("\4") OUTPUT DONE));
    assert_false(rig.reply.whole);
    assert_int_equal(ask(DOWNLOAD, BYTES(DONE)), 500);
    assert_int_equal(ask(RUN, BYTES(EXITED("\0\0"))), 500);
    ask(RUN, BYTES(STARTED DONE));
    assert_true(reply_has("malformed answer") && !reply_has("exit_code"));
}

static void test_only_the_keeper_can_say_that_memory_ran_out(void **state)
{
    ask(RUN, BYTES(STARTED EXITED("\x09\0")));
    assert_true(reply_has("\"signal\":9,\"reason\":null"));
    rig.usage.memory_kills++;
    ask(RUN, BYTES(STARTED EXITED("\x09\0")));
    assert_true(reply_has("memory limit 2 GiB reached"));
}

static void test_a_keeper_that_dies_or_is_not_understood_ends_its_sandbox(void **state)
{
    keeper_vanish();
    rig_settle();
    assert_ended_by("keeper_died");
    assert_int_equal(rig.sweeps, 1);

    rig_provide_sandbox();
    struct keeper_message later = {.version = KEEPER_PROTOCOL_VERSION + 1, .type = KEEPER_NO_USAGE};
    assert_int_equal(send_with_fd(rig.keeper, &later, sizeof(later), -1), 0);
    assert_true(event_base_loop(rig.api.registry.loop, EVLOOP_NONBLOCK) >= 0);
    assert_null(rig_sandbox());
    assert_int_equal(recv(rig.keeper, &later, sizeof(later), 0), sizeof(later));
    assert_int_equal(later.type, KEEPER_KILL);
}

static void test_a_keeper_s_note_gives_the_reason_and_the_time(void **state)
{
    char note[64];
    format_string(note, sizeof(note), ENDINGS_DIRECTORY "/%s", rig.id);
    assert_int_equal(mkdirat(rig.scratch.fd, ENDINGS_DIRECTORY, 0700), 0);
    assert_int_equal(symlinkat("4 1000000000000", rig.scratch.fd, note), 0);
    keeper_vanish();
    rig_settle();
    assert_ended_by("memory_limit");
    assert_true(reply_has("\"ended_at\":\"2001-09-09T01:46:40.000Z\""));
    assert_int_equal(unlinkat(rig.scratch.fd, note, 0), -1);
}

static void count_upload(struct frame *frame)
{
    if (frame->type == FRAME_DATA) {
        uploaded += frame->payload.size;
        stream_send_credit(&rig.agent, frame->channel, (uint32_t)frame->payload.size + FRAME_OVERHEAD);
    }
    if (frame->type == FRAME_END)
        stream_send_control(&rig.agent, FRAME_DONE, frame->channel, BYTES("\0\0\0\0"));
}

static int upload_gzip(const void *body, size_t size)
{
    rig.on_frame = count_upload;
    uploaded = 0;
    return rig_ask(HEAD("PUT /berm/v1/sandboxes/@/files?path=a") "\nContent-Encoding: gzip", body, size);
}

static void test_a_gzipped_upload_is_stored_only_if_it_is_whole(void **state)
{
    static uint8_t plain[1 << 20], packed[8192];
    z_stream deflater = {
        .next_in = plain, .avail_in = sizeof(plain), .next_out = packed, .avail_out = sizeof(packed) / 2};
    assert_int_equal(deflateInit2(&deflater, 6, Z_DEFLATED, MAX_WBITS + 16, 8, Z_DEFAULT_STRATEGY), Z_OK);
    assert_int_equal(deflate(&deflater, Z_FINISH), Z_STREAM_END);
    size_t size = deflater.total_out;
    assert_int_equal(deflateEnd(&deflater), Z_OK);
    memcpy(packed + size, packed, size);

    assert_int_equal(upload_gzip(packed, 2 * size), 204);
    assert_int_equal(uploaded, 2 * sizeof(plain));
    assert_int_equal(upload_gzip(packed, size - 1), 400);
    assert_int_equal(upload_gzip(packed, size + 1), 400);
    packed[size - 8] ^= 1;
    assert_int_equal(upload_gzip(packed, size), 400);
}

static void test_no_token_or_variable_s_value_is_stored(void **state)
{
    assert_int_equal(rig_ask(HEAD("DELETE /berm/v1/sandboxes/@"), NULL, 0), 204);
    assert_int_equal(rig_ask(HEAD("POST /berm/v1/keys"), BYTES("{\"name\": \"bot\"}")), 201);
    autojson json_t *issued = json_loads(buffer_string(&rig.reply.body), 0, NULL);
    const char *token = json_string_member(issued, "token");
    struct digest digest = digest_of(token, strlen(token));

    char head[200];
    rig.remote = true;
    format_string(head, sizeof(head), HEAD("POST /berm/v1/sandboxes") "\nX-API-Key: %s", digest.hex);
    assert_int_equal(rig_ask(head, NULL, 0), 401);
    format_string(head, sizeof(head), HEAD("POST /berm/v1/sandboxes") "\nX-API-Key: %s", token);
    assert_int_equal(rig_ask(head, BYTES("{\"env\": {\"A\": \"hush-hush\"}}")), 201);
    rig.remote = false;
    ask(HEAD("POST /berm/v1/sandboxes/@/commands"),
        BYTES("{\"argv\": [\"on-record\"], \"env\": {\"B\": \"hush-hush\"}}"), BYTES(STARTED EXITED("\0\0")));

    assert_true(is_on_disk(digest.hex) && is_on_disk("on-record"));
    assert_false(is_on_disk(token + strlen("e2b_")));
    assert_false(is_on_disk(rig_sandbox()->access_token.hex));
    assert_false(is_on_disk("hush-hush"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(test_sound_answers_are_passed_on),
        rig_test(test_an_item_that_makes_no_sense_ends_the_sandbox),
        rig_test(test_half_an_answer_never_passes_for_success),
        rig_test(test_only_the_keeper_can_say_that_memory_ran_out),
        rig_test(test_a_keeper_that_dies_or_is_not_understood_ends_its_sandbox),
        rig_test(test_a_keeper_s_note_gives_the_reason_and_the_time),
        rig_test(test_a_gzipped_upload_is_stored_only_if_it_is_whole),
        rig_test(test_no_token_or_variable_s_value_is_stored),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
