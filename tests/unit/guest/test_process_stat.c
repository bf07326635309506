#include "guest/process_tree.h"

#include "../base/support.h"

static void test_the_kernel_s_own_line_is_read(void **state)
{
    autofree_buffer struct buffer line = {0};
    pid_t parent, group;
    assert_int_equal(read_file_at(AT_FDCWD, "/proc/self/stat", 4096, &line), 0);
    assert_true(parse_process_stat(buffer_string(&line), &parent, &group));
    assert_int_equal(parent, getppid());
    assert_int_equal(group, getpgrp());
}

static void test_a_process_cannot_hide_behind_its_name(void **state)
{
    static const char *const names[] = {"sh", "", "a b", ") S 1 1 ", "((", "x\n2 (y) R 1 1 "};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        char line[100];
        pid_t parent, group;
        format_string(line, sizeof(line), "9 (%s) S 7 8 8 0 -1", names[i]);
        assert_row(parse_process_stat(line, &parent, &group) && parent == 7 && group == 8, line);
    }
}

static void test_a_damaged_line_names_no_process(void **state)
{
    static const char *const lines[] = {"",
                                        "9 (sh",
                                        "9 (sh)",
                                        "9 (sh) S",
                                        "9 (sh) S 7 8",
                                        "9 (sh) S -1 8 8",
                                        "9 (sh) X 0 -1 -1",
                                        "9 (sh) S 4294967303 8 8",
                                        "9 (sh) S 7 2147483648 8"};
    for (size_t i = 0; i < COUNT_OF(lines); i++) {
        pid_t parent, group;
        assert_row(!parse_process_stat(lines[i], &parent, &group), lines[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_the_kernel_s_own_line_is_read),
        cmocka_unit_test(test_a_process_cannot_hide_behind_its_name),
        cmocka_unit_test(test_a_damaged_line_names_no_process),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
