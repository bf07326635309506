#include "base/json.h"
#include "base/random.h"

#include "support.h"

#define LOST "\xef\xbf\xbd"

static void test_numbers_are_digits_and_nothing_else(void **state)
{
    uint64_t value = 7;
    static const char *const malformed[] = {"",    "-1",  "+1",  " 1",  "1 ",
                                            "1\n", "0x1", "1.0", "1e3", "\xd9\xa1"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_row(parse_unsigned(malformed[i], UINT64_MAX, &value) == -EINVAL, malformed[i]);
    assert_int_equal(parse_unsigned("11", 10, &value), -ERANGE);
    assert_int_equal(parse_unsigned("18446744073709551616", UINT64_MAX, &value), -ERANGE);
    assert_int_equal(value, 7);

    assert_int_equal(parse_unsigned("010", 10, &value), 0);
    assert_int_equal(value, 10);
    assert_int_equal(parse_unsigned("18446744073709551615", UINT64_MAX, &value), 0);
    assert_true(value == UINT64_MAX);
}

static void test_names_are_safe_in_a_path(void **state)
{
    static const char *const unsafe[] = {"",    ".", "..",  ".a",  "-a",      "_a",
                                         "a/b", "A", "a b", "a\n", "\xc3\xa9"};
    for (size_t i = 0; i < COUNT_OF(unsafe); i++)
        assert_row(!is_valid_name(unsafe[i]), unsafe[i]);
    assert_true(is_valid_name("0a-b_c.d"));

    char text[DIGEST_SIZE + 2] = "";
    for (size_t length = 1; length < sizeof(text) - 1; length++) {
        text[length - 1] = 'a';
        assert_int_equal(is_valid_name(text), length <= NAME_LENGTH_MAX);
        assert_int_equal(is_sandbox_id(text), length == SANDBOX_ID_LENGTH);
        assert_int_equal(is_digest(text), length == DIGEST_LENGTH);
        text[length] = '/';
        assert_false(is_valid_name(text) || is_sandbox_id(text) || is_digest(text));
    }
}

static void test_invalid_utf8_is_replaced_byte_for_byte(void **state)
{
    static const char *const rows[][2] = {
        {"a\xc2\x80\xe0\xa0\x80\xf0\x90\x80\x80", NULL}, /* the first of each length */
        {"\xed\x9f\xbf\xee\x80\x80\xf4\x8f\xbf\xbf", NULL},
        {"x\x80y\xffz", "x" LOST "y" LOST "z"},
        {"\xc1\xbf", LOST LOST}, /* overlong */
        {"\xe0\x9f\xbf", LOST LOST LOST},
        {"\xf0\x8f\xbf\xbf", LOST LOST LOST LOST},
        {"\xed\xa0\x80", LOST LOST LOST}, /* surrogates */
        {"\xed\xbf\xbf", LOST LOST LOST},
        {"\xf4\x90\x80\x80", LOST LOST LOST LOST}, /* past the last */
        {"\xe2\x82x\xe2\x82", LOST LOST "x" LOST LOST},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        autojson json_t *text = json_lossy_string(rows[i][0]);
        assert_string_equal(json_string_value(text), rows[i][1] ? rows[i][1] : rows[i][0]);
    }
    autojson json_t *cut = json_lossy_bytes("\xc3\xa9", 1);
    assert_string_equal(json_string_value(cut), LOST);
}

static void test_printable_text_cannot_steer_a_terminal(void **state)
{
    autofree_buffer struct buffer text = {0};
    append_printable(&text, "caf\xc3\xa9\xc2\xa0~ \x1b[2J\r\n\x1f\x7f\xc2\x9b\x9b");
    assert_string_equal(buffer_string(&text),
                        "caf\xc3\xa9\xc2\xa0~ \\x1b[2J\\x0d\\x0a\\x1f\\x7f\\xc2\\x9b\\x9b");
}

static void test_text_that_does_not_fit_is_cut_and_reported(void **state)
{
    char target[4];
    assert_true(copy_string(target, sizeof(target), "abc"));
    assert_false(copy_string(target, sizeof(target), "wxyz"));
    assert_string_equal(target, "wxy");
}

static void test_an_error_can_quote_itself(void **state)
{
    struct error err;
    error_set_cause(&err, -ENOENT, "open %s", "disk");
    error_add_context(&err, "start (%.4s)", err.message);
    assert_string_equal(err.message, "start (open): open disk: No such file or directory");
    error_add_context(&err, "%2000s", "");
    assert_int_equal(strlen(err.message), sizeof(err.message) - 1);
}

static void test_random_strings_use_their_whole_alphabet(void **state)
{
    char text[5001];
    random_string(text, sizeof(text) - 1, ID_ALPHABET);
    assert_int_equal(strspn(text, ID_ALPHABET), sizeof(text) - 1);
    assert_int_equal(strspn(ID_ALPHABET, text), strlen(ID_ALPHABET));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_numbers_are_digits_and_nothing_else),
        cmocka_unit_test(test_names_are_safe_in_a_path),
        cmocka_unit_test(test_invalid_utf8_is_replaced_byte_for_byte),
        cmocka_unit_test(test_printable_text_cannot_steer_a_terminal),
        cmocka_unit_test(test_text_that_does_not_fit_is_cut_and_reported),
        cmocka_unit_test(test_an_error_can_quote_itself),
        cmocka_unit_test(test_random_strings_use_their_whole_alphabet),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
