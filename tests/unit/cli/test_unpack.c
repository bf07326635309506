#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "cli/unpack.h"

#include "../http/support.h"

#define ENTRY(path, type, mode) \
    "{\"path\":\"" path "\",\"type\":\"" type "\",\"mode\":" #mode ",\"mtime\":1000}\n"
#define LINK(path, target) \
    "{\"path\":\"" path "\",\"type\":\"symlink\",\"mode\":511,\"mtime\":1000,\"target\":\"" target "\"}\n"

static struct error err;
static char scratch[PATH_MAX];

/* The copy goes to root/. Beside it lies outside/, which must stay empty. */
static int enter_scratch(void **state)
{
    copy_string(scratch, sizeof(scratch), "/tmp/berm-unpack-XXXXXX");
    return !mkdtemp(scratch) || chdir(scratch) < 0 || mkdir("root", 0700) < 0 || mkdir("outside", 0700) < 0;
}

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    return remove(path);
}

static int leave_scratch(void **state)
{
    bool escaped = rmdir("outside") < 0;
    return chdir("/") < 0 || nftw(scratch, remove_one, 8, FTW_DEPTH | FTW_PHYS) < 0 || escaped;
}

static int fetch(void *context, const char *path, int fd, struct error *fetch_err)
{
    return string_equal(path, "broken") ? refuse(fetch_err, -EIO, "broken") : write_all(fd, "new", 3);
}

static int unpack_listing(const char *lines)
{
    autofree_buffer struct buffer listing = {0};
    buffer_append_string(&listing, lines);
    autoclose int root = open_directory_at(AT_FDCWD, "root");
    struct unpack unpack = {.root = root, .fetch = fetch};
    struct entry entry;
    int r;
    while ((r = entry_next(&listing, &entry, &err)) > 0)
        if ((r = unpack_entry(&unpack, entry.path, &entry, &err)) < 0)
            break;
    assert_int_equal(unpack_finish(&unpack, &err), 0);
    return r;
}

static struct stat status_of(const char *path)
{
    struct stat status;
    assert_int_equal(lstat(path, &status), 0);
    return status;
}

static void test_tree_keeps_modes_times_and_links(void **state)
{
    assert_int_equal(unpack_listing(ENTRY("d", "directory", 488) ENTRY("d/a%20%FF", "file", 416)
                                        LINK("d/...", "%2Fnowhere") ENTRY("d/fifo", "other", 0)),
                     0);
    assert_int_equal(status_of("root/d").st_mode, S_IFDIR | 0750);
    assert_int_equal(status_of("root/d").st_mtime, 1000);
    assert_int_equal(status_of("root/d/a \xff").st_mode, S_IFREG | 0640);
    assert_int_equal(status_of("root/d/a \xff").st_size, 3);
    assert_int_equal(status_of("root/d/a \xff").st_mtime, 1000);
    assert_int_equal(status_of("root/d/...").st_size, strlen("/nowhere"));
    assert_int_equal(access("root/d/fifo", F_OK), -1);
}

static void test_special_bits_are_dropped(void **state)
{
    assert_int_equal(unpack_listing(ENTRY("f", "file", 4095)), 0);
    assert_int_equal(status_of("root/f").st_mode, S_IFREG | 0777);
}

static void test_existing_directory_keeps_its_mode(void **state)
{
    assert_int_equal(mkdir("root/private", 0700), 0);
    assert_int_equal(unpack_listing(ENTRY("private", "directory", 511) ENTRY("private/f", "file", 384)), 0);
    assert_int_equal(status_of("root/private").st_mode, S_IFDIR | 0700);
}

static void test_unsafe_entries_are_refused(void **state)
{
    static const char *const lines[] = {
        ENTRY("../outside/f", "file", 0), ENTRY("%2E%2E%2Foutside%2Ff", "file", 0),
        ENTRY("/f", "file", 0),           ENTRY("a//f", "file", 0),
        ENTRY("a/", "directory", 0),      ENTRY(".", "directory", 0),
        ENTRY("a/..", "directory", 0),    ENTRY("a%00", "file", 0),
        ENTRY("l", "symlink", 0),         "{\"path\":\"f\",\"type\":\"fi",
    };
    for (size_t i = 0; i < COUNT_OF(lines); i++)
        assert_int_equal(unpack_listing(lines[i]), -EBADMSG);
}

static void test_root_confines_any_path(void **state)
{
    autoclose int root = open_directory_at(AT_FDCWD, "root");
    struct unpack unpack = {.root = root, .fetch = fetch};
    assert_int_equal(unpack_entry(&unpack, "../outside/f", &(struct entry){.type = ENTRY_FILE}, &err),
                     -EXDEV);
}

static void test_links_are_never_followed(void **state)
{
    assert_int_equal(unpack_listing(LINK("out", "../outside") ENTRY("out/f", "file", 384)), -ELOOP);
    assert_int_equal(unpack_listing(ENTRY("out", "directory", 511)), -EEXIST);
    assert_int_equal(unpack_listing(ENTRY("d", "directory", 448) LINK("in", "d") ENTRY("in/f", "file", 384)),
                     -ELOOP);
    assert_int_equal(unpack_listing(LINK("f", "../outside/f") ENTRY("f", "file", 384)), 0);
    assert_int_equal(status_of("root/f").st_mode, S_IFREG | 0600);
    assert_int_equal(status_of("outside").st_mode, S_IFDIR | 0700);
}

static void test_failed_download_leaves_the_old_file(void **state)
{
    assert_int_equal(create_file_at(AT_FDCWD, "root/broken", 0600, "old bytes", 9), 0);
    assert_int_equal(unpack_listing(ENTRY("broken", "file", 384)), -EIO);
    assert_int_equal(status_of("root/broken").st_size, 9);
    assert_int_equal(unlink("root/broken"), 0);
    assert_int_equal(rmdir("root"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(test_tree_keeps_modes_times_and_links, enter_scratch, leave_scratch),
        cmocka_unit_test_setup_teardown(test_special_bits_are_dropped, enter_scratch, leave_scratch),
        cmocka_unit_test_setup_teardown(test_existing_directory_keeps_its_mode, enter_scratch, leave_scratch),
        cmocka_unit_test_setup_teardown(test_unsafe_entries_are_refused, enter_scratch, leave_scratch),
        cmocka_unit_test_setup_teardown(test_root_confines_any_path, enter_scratch, leave_scratch),
        cmocka_unit_test_setup_teardown(test_links_are_never_followed, enter_scratch, leave_scratch),
        cmocka_unit_test_setup_teardown(test_failed_download_leaves_the_old_file, enter_scratch,
                                        leave_scratch),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
