#include "api/base64.h"
#include "api/e2b/connect.h"
#include "api/e2b/e2b.h"
#include "api/e2b/listing.h"
#include "api/fields.h"
#include "api/router.h"

#include "../base/support.h"

#define ID "abcdefghij0123456789"

static struct error err;

static json_t *object_of(const char *text)
{
    json_t *object = NULL;
    assert_row(parse_json_object((const uint8_t *)text, strlen(text), &object, &err) == 0, text);
    return object;
}

static void test_base64_in_both_alphabets_with_or_without_padding(void **state)
{
    static const char *const rows[][2] = {
        {"", ""},
        {"YQ==", "a"},
        {"YQ", "a"},
        {"YWI=", "ab"},
        {"YWI", "ab"},
        {"YWJj", "abc"},
        {"+/+/", "\xfb\xff\xbf"},
        {"-_-_", "\xfb\xff\xbf"},
        {"Y", NULL},
        {"Y===", NULL},
        {"YQ=", NULL},
        {"YWI==", NULL},
        {"YWJj=", NULL},
        {"====", NULL},
        {"YQ==YQ==", NULL},
        {" YQ==", NULL},
        {"YWJj\n", NULL},
        {"YW.j", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        autofree_buffer struct buffer data = {0};
        buffer_append_string(&data, ">");
        assert_row(base64_decode(&data, rows[i][0]) == (rows[i][1] ? 0 : -EINVAL), rows[i][0]);
        assert_string_equal(buffer_string(&data) + 1, rows[i][1] ? rows[i][1] : "");
        assert_int_equal(data.length, strlen(buffer_string(&data)));
    }
    autofree_buffer struct buffer text = {0};
    base64_encode(&text, (const uint8_t *)"\xfb\xff\xbf\0", 4);
    assert_string_equal(buffer_string(&text), "+/+/AA==");
}

static void test_messages_are_taken_one_at_a_time_as_they_complete(void **state)
{
    static const char two[] = "\0\0\0\0\7{\"a\":1}\0\0\0\0\0";
    autofree_buffer struct buffer bytes = {0};
    for (size_t count = 1; count < sizeof(two); count++) {
        autojson json_t *message = NULL;
        buffer_append(&bytes, two + count - 1, 1);
        assert_int_equal(connect_take_message(&bytes, 7, &message, &err), 0);
        assert_int_equal(message != NULL, count == 12 || count == 17);
        assert_int_equal(json_object_size(message), count == 12);
    }
    assert_int_equal(bytes.length, 0);
}

static void test_a_bad_envelope_is_refused_before_its_body_comes(void **state)
{
    static const struct {
        const char *data;
        size_t size;
        int outcome;
    } rows[] = {
        {BYTES("\0\0\0\0\x08"), -E2BIG},  {BYTES("\0\xff\xff\xff\xff"), -E2BIG},
        {BYTES("\1\0\0\0\2"), -EINVAL},   {BYTES("\2\0\0\0\2"), -EINVAL},
        {BYTES("\0\0\0\0\2[]"), -EINVAL},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        autofree_buffer struct buffer bytes = {0};
        json_t *message = NULL;
        buffer_append(&bytes, rows[i].data, rows[i].size);
        assert_int_equal(connect_take_message(&bytes, 7, &message, &err), rows[i].outcome);
        assert_null(message);
    }
}

static int parse_user(const char *name, size_t size, char user[NAME_SIZE])
{
    autofree_buffer struct buffer header = {0};
    buffer_append_string(&header, "Basic ");
    base64_encode(&header, (const uint8_t *)name, size);
    return basic_user_parse(buffer_string(&header), user, &err);
}

static void test_a_user_s_name_is_never_cut_into_another(void **state)
{
    char user[NAME_SIZE], longest[NAME_SIZE];
    assert_int_equal(parse_user(BYTES("root:a:b"), user), 0);
    assert_string_equal(user, "root");
    memset(longest, 'u', sizeof(longest));
    assert_int_equal(parse_user(longest, NAME_LENGTH_MAX, user), 0);
    assert_int_equal(parse_user(longest, NAME_LENGTH_MAX + 1, user), -AGENT_UNKNOWN_USER);
    assert_int_equal(parse_user(BYTES("root\0x:"), user), -AGENT_UNKNOWN_USER);
    assert_int_equal(basic_user_parse("Bearer cm9vdDo=", user, &err), -AGENT_UNKNOWN_USER);
    assert_int_equal(basic_user_parse("Basic root:", user, &err), -AGENT_UNKNOWN_USER);
}

static void test_a_port_has_one_spelling(void **state)
{
    static const struct {
        const char *text;
        uint16_t port; /* 0 if refused */
    } rows[] = {
        {"1", 1},      {"49983", 49983}, {"65535", 65535},  {"", 0},         {"0", 0},    {"080", 0},
        {"049983", 0}, {"+80", 0},       {"-80", 0},        {" 80", 0},      {"80 ", 0},  {"80\t", 0},
        {"0x50", 0},   {"8e1", 0},       {"80.0", 0},       {"8_0", 0},      {"%380", 0}, {"65536", 0},
        {"65616", 0},  {"115519", 0},    {"4295017279", 0}, {"\xd9\xa8", 0},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        const char *text = rows[i].text;
        int outcome = rows[i].port ? 0 : -EINVAL;
        uint16_t port = 0;
        assert_row(port_parse(text, strlen(text), &port) == outcome && port == rows[i].port, text);

        char host[100], id[SANDBOX_ID_SIZE];
        format_string(host, sizeof(host), "%s-" ID ".example.com", text);
        port = 0;
        assert_row(sandbox_host_parse(host, &port, id) == outcome && port == rows[i].port, host);
    }
    uint16_t port;
    assert_int_equal(port_parse(BYTES("80\0"), &port), -EINVAL);
}

static void test_only_the_first_label_names_a_sandbox(void **state)
{
    static const char *const others[] = {"",
                                         "80",
                                         "80-",
                                         ID ".test",
                                         "80-" ID "0.test",
                                         "80-short.test",
                                         "www.80-" ID ".test",
                                         "80-abcdefghij01234567/9",
                                         "127.0.0.1:7411"};
    uint16_t port;
    char id[SANDBOX_ID_SIZE] = "";
    for (size_t i = 0; i < COUNT_OF(others); i++)
        assert_row(sandbox_host_parse(others[i], &port, id) == -EINVAL && !*id, others[i]);
    assert_int_equal(sandbox_host_parse("80-" ID ".a-b.test:7411", &port, id), 0);
    assert_string_equal(id, ID);
}

static void test_paths_are_split_before_they_are_decoded(void **state)
{
    static const struct {
        const char *pattern, *path;
        int outcome;
        const char *parameters[ROUTE_PARAMETERS_MAX];
    } rows[] = {
        {"/a", "/a", 1, {0}},
        {"/a", "/a/", 0, {0}},
        {"/a", "/%61", 0, {0}},
        {"/a/b", "/a", 0, {0}},
        {"/a*", "/a", 1, {0}},
        {"/a*", "/a/b/c", 1, {0}},
        {"/a*", "/ab", 0, {0}},
        {"/a/{sandbox}/b/{}", "/a/x+y/b/%31", 1, {"x+y", "1"}},
        {"/a/{}", "/a/x%2fb", 1, {"x/b"}},
        {"/a/{}/b", "/a/x%2fb", 0, {0}},
        {"/a/{}", "/a/x/b", 0, {0}},
        {"/a/{}/b", "/a//b", 0, {0}},
        {"/a/{}", "/a/x%00", -EINVAL, {0}},
        {"/a/{}", "/a/x%2", -EINVAL, {0}},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char *found[ROUTE_PARAMETERS_MAX] = {0};
        assert_row(route_match(rows[i].pattern, rows[i].path, found) == rows[i].outcome, rows[i].path);
        for (size_t j = 0; j < ROUTE_PARAMETERS_MAX; j++) {
            const char *expected = rows[i].parameters[j];
            assert_string_equal(found[j] ? found[j] : "none", expected ? expected : "none");
            free(found[j]);
        }
    }
}

/* The router checks ownership on the first parameter, and takes the first route that matches. */
static void test_every_route_is_reachable_and_names_its_sandbox_first(void **state)
{
    const struct route *tables[] = {BERM_ROUTES, E2B_ROUTES};
    for (size_t i = 0; i < COUNT_OF(tables); i++) {
        for (const struct route *route = tables[i]; route->pattern; route++) {
            autofree char *path = strndup(route->pattern, strcspn(route->pattern, "*"));
            const struct route *first = tables[i];
            while (first->pattern &&
                   (route_match(first->pattern, path, NULL) != 1 ||
                    (first->method && route->method && !string_equal(first->method, route->method))))
                first++;
            assert_row(first == route, path);
            const char *sandbox = strstr(path, "{sandbox}");
            assert_row(!sandbox || sandbox == strchr(path, '{'), path);
        }
    }
}

static void test_metadata_filters_are_escaped_twice(void **state)
{
    autojson json_t *filter = NULL;
    autojson json_t *expected = object_of("{\"a b\": \"x&y=z+\", \"empty\": \"\", \"c\": \"1 2=3\"}");
    assert_int_equal(metadata_filter_parse("a%2520b=x%2526y%253Dz%2B&empty=&c=1+2=3", &filter, &err), 0);
    assert_true(json_equal(filter, expected));

    static const char *const malformed[] = {"a", "a&b=c", "a=%", "a=%25", "a=%2500", "a=%25ff", "%25ff=a"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_row(metadata_filter_parse(malformed[i], &filter, &err) == -EINVAL, malformed[i]);
}

static void test_only_the_default_tag_is_dropped_from_a_template(void **state)
{
    char image[NAME_SIZE], longest[NAME_SIZE + 1] = "";
    assert_true(image_of_template("base:default", image));
    assert_string_equal(image, "base");
    assert_true(image_of_template("base:v2", image));
    assert_string_equal(image, "base:v2");
    assert_false(image_of_template(memset(longest, 'a', NAME_SIZE), image));
}

static void test_whole_numbers_in_each_of_protobuf_s_forms(void **state)
{
    static const struct {
        const char *json;
        int outcome;
        int64_t value;
    } rows[] = {
        {"100", 0, 100},
        {"-5", 0, -5},
        {"\"-5\"", 0, -5},
        {"1e2", 0, 100},
        {"3.0", 0, 3},
        {"null", 0, 77},
        {"101", -EINVAL, 77},
        {"-6", -EINVAL, 77},
        {"1.5", -EINVAL, 77},
        {"1e300", -EINVAL, 77},
        {"true", -EINVAL, 77},
        {"[1]", -EINVAL, 77},
        {"\"\"", -EINVAL, 77},
        {"\"-\"", -EINVAL, 77},
        {"\"--1\"", -EINVAL, 77},
        {"\"18446744073709551615\"", -EINVAL, 77},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        char text[64];
        format_string(text, sizeof(text), "{\"n\": %s}", rows[i].json);
        autojson json_t *object = object_of(text);
        int64_t value = 77;
        assert_row(field_integer(object, "n", -5, 100, &value, &err) == rows[i].outcome, text);
        assert_row(value == rows[i].value, text);
    }
    assert_string_equal(err.message, "'n' must be a whole number from -5 to 100");
}

static void test_a_field_of_another_type_or_name_is_refused(void **state)
{
    autojson json_t *object = object_of("{\"s\": \"true\", \"b\": true, \"o\": {}}");
    const char *text = NULL;
    bool flag = false;
    json_t *inner = NULL;
    assert_int_equal(field_string(object, "b", &text, &err), -EINVAL);
    assert_int_equal(field_bool(object, "s", &flag, &err), -EINVAL);
    assert_int_equal(field_object(object, "s", &inner, &err), -EINVAL);
    assert_int_equal(field_string(NULL, "s", &text, &err), 0);
    assert_false(text || flag || inner);
    assert_false(field_string(object, "s", &text, &err) || field_bool(object, "b", &flag, &err) ||
                 field_object(object, "o", &inner, &err));
    assert_true(string_equal(text, "true") && flag && json_is_object(inner));

    assert_int_equal(refuse_unknown_fields(object, (const char *[]){"o", "b", "s", NULL}, &err), 0);
    assert_int_equal(refuse_unknown_fields(object, (const char *[]){"o", "s", NULL}, &err), -EINVAL);
    assert_string_equal(err.message, "the field 'b' is unknown");
}

static void test_a_body_that_two_readers_could_read_differently_is_refused(void **state)
{
    static const char *const rows[][2] = {
        {"{\"a\": 1, \"a\": 2}", "duplicate"}, {"{\"a\": \"x\\u0000y\"}", "holds a NUL character"},
        {"{\"x\\u0000y\": 1}", "NUL"},         {"{\"a\": \"\xff\"}", "not valid JSON"},
        {"{} {}", "not valid JSON"},           {"[]", "must be a JSON object"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        json_t *object = NULL;
        assert_row(parse_json_object((const uint8_t *)rows[i][0], strlen(rows[i][0]), &object, &err) ==
                       -EINVAL,
                   rows[i][0]);
        assert_contains(err.message, rows[i][1]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_base64_in_both_alphabets_with_or_without_padding),
        cmocka_unit_test(test_messages_are_taken_one_at_a_time_as_they_complete),
        cmocka_unit_test(test_a_bad_envelope_is_refused_before_its_body_comes),
        cmocka_unit_test(test_a_user_s_name_is_never_cut_into_another),
        cmocka_unit_test(test_a_port_has_one_spelling),
        cmocka_unit_test(test_only_the_first_label_names_a_sandbox),
        cmocka_unit_test(test_paths_are_split_before_they_are_decoded),
        cmocka_unit_test(test_every_route_is_reachable_and_names_its_sandbox_first),
        cmocka_unit_test(test_metadata_filters_are_escaped_twice),
        cmocka_unit_test(test_only_the_default_tag_is_dropped_from_a_template),
        cmocka_unit_test(test_whole_numbers_in_each_of_protobuf_s_forms),
        cmocka_unit_test(test_a_field_of_another_type_or_name_is_refused),
        cmocka_unit_test(test_a_body_that_two_readers_could_read_differently_is_refused),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
