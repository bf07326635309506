#include "http/url.h"

#include "support.h"

static void test_every_byte_survives_encoding(void **state)
{
    char text[256] = {0};
    for (int i = 1; i < 256; i++)
        text[i - 1] = (char)i;
    autofree_buffer struct buffer encoded = {0}, decoded = {0};
    url_encode(&encoded, text);
    assert_null(strpbrk(buffer_string(&encoded), " /?&=+#\r\n"));
    assert_int_equal(url_decode(buffer_string(&encoded), encoded.length, true, &decoded), 0);
    assert_string_equal(buffer_string(&decoded), text);
}

static void test_bad_escapes_leave_the_output_alone(void **state)
{
    autofree_buffer struct buffer decoded = {0};
    assert_int_equal(url_decode("a+%2f", 5, false, &decoded), 0);
    static const char *const texts[] = {"x%", "x%4", "x%4g", "x%g4", "x%00"};
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_int_equal(url_decode(texts[i], strlen(texts[i]), false, &decoded), -EINVAL);
    assert_int_equal(url_decode("%41", 2, false, &decoded), -EINVAL);
    assert_int_equal(url_decode("a\0b", 3, false, &decoded), -EINVAL);
    assert_string_equal(buffer_string(&decoded), "a+/");
}

static void test_query_pairs(void **state)
{
    static const char *const pairs[][2] = {{"a", "1 2"}, {"flag", ""}, {"b&", "x=y"}, {"", "v"}};
    const char *cursor = "a=1+2&&flag&b%26=x=y&=v&";
    autofree_buffer struct buffer name = {0}, value = {0};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        assert_int_equal(query_next(&cursor, &name, &value), 1);
        assert_string_equal(buffer_string(&name), pairs[i][0]);
        assert_string_equal(buffer_string(&value), pairs[i][1]);
    }
    assert_int_equal(query_next(&cursor, &name, &value), 0);
    cursor = "a=%zz";
    assert_int_equal(query_next(&cursor, &name, &value), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_byte_survives_encoding),
        cmocka_unit_test(test_bad_escapes_leave_the_output_alone),
        cmocka_unit_test(test_query_pairs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
