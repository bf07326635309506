#include <sys/param.h>

#include "guest/output_log.h"

#include "../base/support.h"

/* The model keeps everything: each byte, and the stream that it came from. */
static uint8_t bytes[8 * OUTPUT_TAIL_SIZE], streams[sizeof(bytes)];
static size_t written;
static struct output_log *output;

static void start_afresh(void)
{
    output_log_free(output);
    output = output_log_new();
    assert_non_null(output);
    written = 0;
}

static void append(uint8_t stream, size_t size)
{
    assert_true(written + size <= sizeof(bytes));
    output_log_append(output, stream, bytes + written, size);
    memset(streams + written, stream, size);
    written += size;
}

/* How many bytes from one end of the output fit in `size` bytes and OUTPUT_RUNS_MAX runs. */
static size_t model_kept(size_t size, bool backwards)
{
    size_t kept = 0, runs = 0;
    for (uint8_t stream = 0; kept < MIN(size, written); kept++) {
        uint8_t next = streams[backwards ? written - 1 - kept : kept];
        if (next != stream && ++runs > OUTPUT_RUNS_MAX)
            break;
        stream = next;
    }
    return kept;
}

/* Returns how many bytes were reported lost. */
static size_t read_from(size_t offset)
{
    size_t lost = 0;
    for (struct output_piece piece; (piece = output_log_read(output, offset)).size > 0;
         offset += piece.size) {
        assert_true(offset + piece.size <= written);
        if (!piece.data) {
            lost += piece.size;
            continue;
        }
        assert_true(memcmp(piece.data, bytes + offset, piece.size) == 0);
        assert_int_equal(piece.stream, streams[offset]);
        assert_true(memcmp(streams + offset, streams + offset + 1, piece.size - 1) == 0);
    }
    assert_int_equal(offset, written);
    return lost;
}

static void compare_with_model(void)
{
    size_t head_end = model_kept(OUTPUT_HEAD_SIZE, false);
    size_t tail_start = written - model_kept(OUTPUT_TAIL_SIZE, true);
    const size_t offsets[] = {0, head_end, tail_start, seeded_below(written + 1)};
    for (size_t i = 0; i < COUNT_OF(offsets); i++)
        assert_int_equal(read_from(offsets[i]), tail_start - MIN(tail_start, MAX(offsets[i], head_end)));
}

static const size_t LARGEST_WRITES[] = {3, 40, 300, 5000, OUTPUT_TAIL_SIZE};

static void test_exactly_the_two_ends_are_kept(void **state)
{
    for (size_t round = 0; round < 4 * COUNT_OF(LARGEST_WRITES); round++) {
        size_t largest = LARGEST_WRITES[round % COUNT_OF(LARGEST_WRITES)];
        start_afresh();
        for (int i = 0; i < 2500 && written + largest <= sizeof(bytes); i++) {
            append((uint8_t)(1 + seeded_below(3)), seeded_below(largest + 1));
            if (seeded_below(200) < 1 + largest / 500)
                compare_with_model();
        }
        compare_with_model();
    }
}

static void test_a_writer_that_keeps_to_the_room_loses_no_reader_a_byte(void **state)
{
    for (size_t round = 0; round < COUNT_OF(LARGEST_WRITES); round++) {
        size_t largest = LARGEST_WRITES[round], reader = 0, stalls = 0;
        start_afresh();
        for (int i = 0; i < 2500 && written + largest <= sizeof(bytes); i++) {
            size_t room = output_log_room(output, reader), wanted = 1 + seeded_below(largest);
            append((uint8_t)(1 + seeded_below(2)), MIN(room, wanted));
            assert_true(output->tail_start <= reader);
            if (room > 0)
                continue;
            assert_true(reader < written);
            assert_int_equal(read_from(reader), 0);
            reader += 1 + seeded_below(written - reader);
            stalls++;
        }
        assert_true(stalls > 0);
    }
}

static void test_offsets_outside_the_log(void **state)
{
    start_afresh();
    append(1, OUTPUT_TAIL_SIZE);
    append(1, OUTPUT_TAIL_SIZE);
    assert_int_equal(output_log_room(output, OUTPUT_TAIL_SIZE - 1), 0);
    assert_int_equal(output_log_room(output, OUTPUT_TAIL_SIZE + 1), 1);
    assert_int_equal(output_log_room(output, UINT64_MAX), OUTPUT_TAIL_SIZE);
    assert_int_equal(output_log_read(output, UINT64_MAX).size, 0);
}

int main(void)
{
    seeded_fill(bytes, sizeof(bytes));
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_exactly_the_two_ends_are_kept),
        cmocka_unit_test(test_a_writer_that_keeps_to_the_room_loses_no_reader_a_byte),
        cmocka_unit_test(test_offsets_outside_the_log),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
