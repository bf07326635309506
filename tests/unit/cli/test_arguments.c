#include "cli/location.h"
#include "cli/options.h"
#include "cli/print.h"
#include "cli/server_url.h"

#include "../http/support.h"

#define ID "0123456789abcdefghij"

static const struct syntax EXEC = {.options = OPTION_ENV | OPTION_TERMINAL | OPTION_JSON | OPTION_TIMEOUT,
                                   SANDBOX_OPERAND,
                                   .operands_max = 1,
                                   .command = true};

static struct options options;
static struct error err;

static int parse_words(const char **words)
{
    int count = 0;
    while (words[count])
        count++;
    options_free(&options);
    return options_parse(&EXEC, count, (char **)words, &options, &err);
}

#define parse(...) parse_words((const char *[]){"exec", __VA_ARGS__, NULL})

static void test_options_end_where_the_command_starts(void **state)
{
    assert_int_equal(parse("-te", "A=b=c", ID, "--timeout=1m", "--", "-x", "--json"), 0);
    assert_int_equal(options.given, OPTION_TERMINAL | OPTION_ENV | OPTION_TIMEOUT);
    assert_int_equal(options.timeout_ms, 60000);
    assert_string_equal(options.variables.items[0], "A=b=c");
    assert_string_equal(options.operands.items[0], ID);
    assert_int_equal(options.command.count, 2);

    assert_int_equal(parse(ID, "ls", "--help", "--", ""), 0);
    assert_int_equal(options.given, 0);
    assert_int_equal(options.command.count, 4);
}

static void test_mistakes_are_named(void **state)
{
    assert_int_equal(parse(ID, "--policy", "p", "ls"), -EINVAL);
    assert_contains(err.message, "unknown option --policy");
    assert_int_equal(parse(ID, "--timeout"), -EINVAL);
    assert_contains(err.message, "--timeout needs a value");
    assert_int_equal(parse(ID, "--timeout", "0s", "ls"), -EINVAL);
    assert_int_equal(parse(ID, "-e", "A", "ls"), -EINVAL);
    assert_contains(err.message, "NAME=VALUE");
    assert_int_equal(parse("../keys", "ls"), -EINVAL);
    assert_contains(err.message, "not a sandbox's id");
    assert_int_equal(parse("--json"), -EINVAL);
    assert_int_equal(parse(ID, "--"), -EINVAL);
    assert_contains(err.message, "expected a command");
}

static void test_json_counts_after_a_mistake_but_help_does_not(void **state)
{
    assert_int_equal(parse(ID, "--bad", "value", "--json", "df", "-h"), -EINVAL);
    assert_int_equal(options.given, OPTION_JSON);
    assert_contains(err.message, "--bad");
}

static void test_mounts(void **state)
{
    struct mount mount;
    assert_int_equal(mount_parse("a b:/c:copy", &mount, &err), 0);
    assert_string_equal(mount.host, "a b");
    assert_string_equal(mount.guest, "/c");
    assert_int_equal(mount_parse("a:ro", &mount, &err), 0);
    assert_int_equal(mount_parse("a:/c:ro", &mount, &err), -ENOTSUP);
    assert_int_equal(mount_parse("a:/c:rw", &mount, &err), -ENOTSUP);
    static const char *const malformed[] = {"", "a", "a:", ":b", "a::copy", "a:b:", "a:b:z"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_int_equal(mount_parse(malformed[i], &mount, &err), -EINVAL);
}

static void test_locations(void **state)
{
    struct location location = location_parse(ID ":/a:b");
    assert_string_equal(location.sandbox, ID);
    assert_string_equal(location.path, "/a:b");
    assert_string_equal(location_parse(ID ":").path, ".");
    static const char *const local[] = {ID, "./" ID ":a", "a:b", "0123456789/bcdefghij:a"};
    for (size_t i = 0; i < COUNT_OF(local); i++) {
        location = location_parse(local[i]);
        assert_string_equal(location.sandbox, "");
        assert_string_equal(location.path, local[i]);
    }
}

static void test_names_of_copies(void **state)
{
    static const char *const cases[][2] = {{"a/b", "b"}, {"b//", "b"}, {"a/.", ""},
                                           {"..", ""},   {"/", ""},    {"...", "..."}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char name[NAME_MAX + 1];
        assert_int_equal(name_of_copy(cases[i][0], name, &err), 0);
        assert_string_equal(name, cases[i][1]);
    }
}

static void test_server_urls(void **state)
{
    struct server_url url;
    assert_int_equal(server_url_parse("http://[::1]:7411/a/", &url, &err), 0);
    assert_string_equal(url.text, "http://[::1]:7411/a");
    assert_string_equal(url.authority, "[::1]:7411");
    assert_string_equal(url.host, "::1");
    assert_string_equal(url.prefix, "/a");
    assert_true(server_url_is_loopback(&url));
    assert_int_equal(server_url_parse("https://127.example.com", &url, &err), 0);
    assert_string_equal(url.port, "443");
    assert_false(server_url_is_loopback(&url));

    static const char *const malformed[] = {"a.test:80",           "http://",         "http://u@a.test",
                                            "http://a.test:65536", "http://a.test:",  "http://[::1",
                                            "http://a.test/?q",    "http://a.test\n", "ftp://a.test"};
    for (size_t i = 0; i < COUNT_OF(malformed); i++)
        assert_int_equal(server_url_parse(malformed[i], &url, &err), -EINVAL);
}

static void test_text_stays_text(void **state)
{
    autofree_buffer struct buffer text = {0};
    autojson json_t *value = json_string("\x1b[2J");
    append_shell_word(&text, "a'$(b)");
    append_value(&text, value);
    assert_string_equal(buffer_string(&text), "'a'\\''$(b)'\\x1b[2J");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_options_end_where_the_command_starts),
        cmocka_unit_test(test_mistakes_are_named),
        cmocka_unit_test(test_json_counts_after_a_mistake_but_help_does_not),
        cmocka_unit_test(test_mounts),
        cmocka_unit_test(test_locations),
        cmocka_unit_test(test_names_of_copies),
        cmocka_unit_test(test_server_urls),
        cmocka_unit_test(test_text_stays_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
