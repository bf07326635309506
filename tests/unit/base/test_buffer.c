#include "base/buffer.h"
#include "base/json.h"

#include "support.h"

static void test_a_buffer_is_a_queue(void **state)
{
    static uint8_t model[1 << 20];
    seeded_fill(model, sizeof(model));
    autofree_buffer struct buffer buffer = {0};
    size_t longest = 0;
    for (size_t start = 0, end = 0, size; end + (size = seeded_below(600)) <= sizeof(model);) {
        buffer_append(&buffer, model + end, size);
        end += size;
        longest = end - start > longest ? end - start : longest;
        size = seeded_below(end - start + 1) / (1 + seeded_below(8));
        buffer_consume(&buffer, size);
        start += size;
        if (seeded_below(20) == 0) {
            end -= seeded_below(end - start + 1);
            buffer_truncate(&buffer, end - start);
            buffer_trim(&buffer);
        }
        assert_int_equal(buffer.length, end - start);
        assert_true(memcmp(buffer_string(&buffer), model + start, buffer.length) == 0);
        assert_int_equal(buffer_string(&buffer)[buffer.length], 0);
        assert_true(buffer.capacity <= 2 * longest + 256);
    }
    assert_false(buffer.failed);
}

static void test_a_failure_lasts_and_keeps_the_contents(void **state)
{
    autofree_buffer struct buffer buffer = {0};
    buffer_printf(&buffer, "%s %d", "kept", 1);
    assert_null(buffer_reserve(&buffer, SIZE_MAX));
    buffer_append_string(&buffer, "lost");
    buffer_printf(&buffer, "lost");
    assert_string_equal(buffer_string(&buffer), "kept 1");
    buffer_truncate(&buffer, 0);
    buffer_trim(&buffer);
    assert_true(buffer.failed);
}

static void test_missing_json_is_a_failure(void **state)
{
    autofree_buffer struct buffer buffer = {0};
    autojson json_t *value = json_pack("{sf}", "a", 0.1);
    append_json(&buffer, value);
    assert_string_equal(buffer_string(&buffer), "{\"a\":0.1}");
    assert_false(buffer.failed);
    append_json(&buffer, NULL);
    assert_true(buffer.failed);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_buffer_is_a_queue),
        cmocka_unit_test(test_a_failure_lasts_and_keeps_the_contents),
        cmocka_unit_test(test_missing_json_is_a_failure),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
