#include "transcript.h"

#include "support.h"

#define PART(parameters) "--B\r\nContent-Disposition: form-data; " parameters "\r\n\r\n"

static void expect(const char *body, int last_event, const char *expected)
{
    for (size_t step = 1; step < 100000; step = step * 2 + 1) {
        autofree_buffer struct buffer transcript = {0};
        assert_int_equal(multipart_transcript((const uint8_t *)body, strlen(body), step, &transcript),
                         last_event);
        assert_string_equal(buffer_string(&transcript), expected);
    }
}

static void test_parts(void **state)
{
    expect(
        PART("name=\"file\"; filename=\"a/b.txt\"") "one\r\n--\r\n-B--B\r\r\n" PART("name=x") "\r\n--B--\r\n",
        MULTIPART_END, "[file|a/b.txt]one\r\n--\r\n-B--B\r;[x|];");
    expect("preamble\r\n--B \r\nA: b\r\ncontent-disposition:FORM-DATA;NAME=n\r\n\r\nv\r\n--B--epilogue",
           MULTIPART_END, "[n|]v;");
    expect("--B--", MULTIPART_END, "");
    expect(PART("name=n") "cut short\r\n-", MULTIPART_NEED_MORE, "[n|]cut short");
}

static void test_file_names(void **state)
{
    expect(PART("filename=\"a%22b%0A%20;c\""), MULTIPART_NEED_MORE, "[|a\"b\n%20;c]");
    expect(PART("filename=\"a\\\\b\\c\\\"d\""), MULTIPART_NEED_MORE, "[|a\\b\\c\"d]");
}

static void test_malformed_parts(void **state)
{
    expect("--B\r\n\r\ndata", -EINVAL, "");
    expect("--Bx\r\nContent-Disposition: form-data\r\n\r\n", -EINVAL, "");
    expect(PART("name=\"open"), -EINVAL, "");
    expect(PART("filename=a; filename=b"), -EINVAL, "");
    expect(PART("name=a\r\nContent-Disposition: form-data; name=b"), -EINVAL, "");

    autofree_buffer struct buffer body = {0};
    buffer_printf(&body, PART("filename=%05000d"), 0);
    expect(buffer_string(&body), -ENAMETOOLONG, "");
    buffer_truncate(&body, 0);
    buffer_printf(&body, PART("other=%017000d"), 0);
    expect(buffer_string(&body), -E2BIG, "");
}

static void test_content_types(void **state)
{
    struct error err;
    struct multipart reader;
    char type[128];
    assert_int_equal(multipart_init(&reader, "Multipart/Form-Data; charset=x; boundary=\"a b\"", &err), 0);
    assert_int_equal(multipart_init(&reader, "multipart/form-data", &err), -EINVAL);
    assert_int_equal(multipart_init(&reader, "text/plain; boundary=B", &err), -EINVAL);
    assert_int_equal(multipart_init(&reader, NULL, &err), -EINVAL);
    for (int length = 70; length <= 71; length++) {
        format_string(type, sizeof(type), "multipart/form-data; boundary=%0*d", length, 0);
        assert_int_equal(multipart_init(&reader, type, &err), length == 70 ? 0 : -EINVAL);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_parts),
        cmocka_unit_test(test_file_names),
        cmocka_unit_test(test_malformed_parts),
        cmocka_unit_test(test_content_types),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
