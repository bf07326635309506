#include "cli/outcome.h"
#include "cli/stream.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static int on_output(void *capture, int fd, const uint8_t *data, size_t size, struct error *err)
{
    capture_add(capture, data, size);
    return 0;
}

static void on_gap(void *capture, json_int_t dropped)
{
    capture_skip(capture, (uint64_t)dropped);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    struct outcome outcome = outcome_begin(true);
    struct stream_sink sink = {.on_output = on_output, .on_gap = on_gap, .context = &outcome.stdout_capture};
    autofree_stream struct stream stream = {0};
    autofree_buffer struct buffer input = {0};
    buffer_append(&input, data, size);
    if (stream_feed(&stream, &input, &sink, &err) == 0 && stream.end)
        outcome_set_end(&outcome, stream.end);

    /* Nothing but an exit code of 0 may pass for success. */
    const json_t *code = json_object_get(stream.end, "exit_code");
    if (outcome.status % 256 == 0 && (!json_is_integer(code) || json_integer_value(code) != 0))
        abort();
    autojson json_t *text = capture_to_json(&outcome.stdout_capture);
    if (!text)
        abort();
    capture_free(&outcome.stdout_capture);
    json_decref(outcome.reason);
    return 0;
}
