#include "wire/entry.h"

#include "../base/support.h"

static struct reader reader_of(const void *data, size_t size)
{
    return (struct reader){.data = data, .size = size};
}

/* Agents outlive the server that started them, so these bytes must never change. */
static void test_the_layout_is_fixed(void **state)
{
    static const char expected[] = "\1\5\4\3\2\1\2\3\4\5\6\7\xff\3\0\0\0hi\0";
    autofree_buffer struct buffer message = {0};
    put_u8(&message, 1);
    put_u32(&message, 0x02030405);
    put_u64(&message, 0xff07060504030201);
    put_string(&message, "hi");
    assert_int_equal(message.length, sizeof(expected) - 1);
    assert_memory_equal(message.data, expected, message.length);

    struct reader reader = reader_of(BYTES(expected));
    assert_int_equal(get_u8(&reader), 1);
    assert_int_equal(get_u32(&reader), 0x02030405);
    assert_true(get_u64(&reader) == 0xff07060504030201);
    assert_string_equal(get_string(&reader), "hi");
    assert_false(reader.failed || reader.size);
}

static void test_a_malformed_string_fails_its_message_and_its_list(void **state)
{
    static const struct {
        const char *name, *data;
        size_t size;
    } rows[] = {
        {"no bytes", BYTES("\0\0\0\0x")},        {"no NUL", BYTES("\2\0\0\0abx")},
        {"inner NUL", BYTES("\4\0\0\0a\0b\0x")}, {"past the end", BYTES("\3\0\0\0a\0")},
        {"huge", BYTES("\xff\xff\xff\xffx\0")},  {"half a size", BYTES("\1\0")},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        struct reader reader = reader_of(rows[i].data, rows[i].size);
        assert_row(!*get_string(&reader) && get_u8(&reader) == 0 && reader.failed, rows[i].name);

        autofree_buffer struct buffer items = {0}, message = {0};
        put_string(&items, "sound");
        buffer_append(&items, rows[i].data, rows[i].size);
        put_bytes(&message, items.data, items.length);
        reader = reader_of(message.data, message.length);
        struct reader list = get_list(&reader);
        assert_row(reader.failed && !list_next(&list), rows[i].name);
    }
}

static void test_an_entry_is_read_whole_or_not_at_all(void **state)
{
    struct entry sent = {"/a\xff", 0120777, 040755, 9,    -5,
                         "user",   "staff", "b",    "/b", reader_of(BYTES("\2\0\0\0k\0\1\0\0\0\0"))};
    autofree_buffer struct buffer message = {0};
    put_entry(&message, &sent);
    for (size_t size = 0; size < message.length; size++) {
        struct reader reader = reader_of(message.data, size);
        assert_non_null(get_entry(&reader).link_resolved);
        assert_true(reader.failed);
    }

    put_string(&message, "a later version's field");
    struct reader reader = reader_of(message.data, message.length);
    struct entry got = get_entry(&reader);
    assert_false(reader.failed);
    char text[100];
    format_string(text, sizeof(text), "%s %o %o %d %d %s %s %s %s", got.path, got.mode, got.followed_mode,
                  (int)got.size, (int)got.modified_ms, got.owner, got.group, got.link_text,
                  got.link_resolved);
    assert_string_equal(text, "/a\xff 120777 40755 9 -5 user staff b /b");
    assert_string_equal(list_next(&got.metadata), "k");
    assert_string_equal(list_next(&got.metadata), "");
    assert_null(list_next(&got.metadata));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_layout_is_fixed),
        cmocka_unit_test(test_a_malformed_string_fails_its_message_and_its_list),
        cmocka_unit_test(test_an_entry_is_read_whole_or_not_at_all),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
