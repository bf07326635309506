#include "policy/files.h"

#include <fcntl.h>

#include "base/file.h"
#include "interpreter.h"
#include "support.h"

static char folder[] = "/tmp/berm-policy-XXXXXX";

static int make_folder(void **state)
{
    return mkdtemp(folder) ? 0 : -1;
}

static int remove_folder(void **state)
{
    return rmdir(folder);
}

static void write_file(const char *name, const char *text, char ret_path[PATH_MAX])
{
    assert_true(format_string(ret_path, PATH_MAX, "%s/%s", folder, name));
    assert_int_equal(create_file_at(AT_FDCWD, ret_path, 0600, text, strlen(text)), 0);
}

static void the_shipped_files_show_the_defaults(void **state)
{
    assert_int_equal(setenv("BERM_CONFIG", SHIPPED_CONFIG, 1), 0);
    struct error err;
    char path[PATH_MAX];
    assert_succeeded(policy_path("default", path, &err), &err);

    struct policy shipped;
    struct policy bare;
    autofree_buffer struct buffer text = {0};
    buffer_append_string(&text, "[earlier");
    assert_succeeded(policy_load(path, &text, &shipped, &err), &err);
    assert_non_null(after_prefix(buffer_string(&text), "[earlier# "));
    assert_succeeded(policy_parse("bare", "version: 1", 10, &bare, &err), &err);
    assert_memory_equal(&shipped.limits, &bare.limits, sizeof(bare.limits));
    assert_memory_equal(shipped.images, bare.images, sizeof(bare.images));
    assert_int_equal(shipped.root, bare.root);
    assert_int_equal(shipped.syscalls, bare.syscalls);

    struct settings settings;
    struct settings defaults = settings_default();
    assert_succeeded(settings_load(&settings, &err), &err);
    assert_memory_equal(&settings.listen.socket_address, &defaults.listen.socket_address,
                        defaults.listen.size);
    assert_int_equal(settings.min_free_disk_bytes, defaults.min_free_disk_bytes);
}

static void a_name_cannot_leave_the_folder(void **state)
{
    struct error err;
    char path[PATH_MAX];
    assert_int_equal(policy_path("../berm", path, &err), -EINVAL);
    assert_int_equal(policy_path("", path, &err), -EINVAL);
}

static void only_missing_settings_give_the_defaults(void **state)
{
    assert_int_equal(setenv("BERM_CONFIG", folder, 1), 0);
    struct error err;
    struct settings settings;
    assert_succeeded(settings_load(&settings, &err), &err);
    assert_int_equal(settings.min_free_disk_bytes, GIB);

    char path[PATH_MAX];
    write_file("berm.yaml", "", path);
    assert_int_equal(settings_load(&settings, &err), -EINVAL);
    assert_int_equal(unlink(path), 0);
}

static void a_profile_is_found_beside_its_policy(void **state)
{
    char path[PATH_MAX];
    char profile_path[PATH_MAX];
    write_file("p.yaml", "version: 1\nsyscalls: Own.json\n", path);
    write_file("Own.json", "{\"defaultAction\": \"SCMP_ACT_LOG\"}", profile_path);

    struct error err;
    struct policy policy;
    autofree_buffer struct buffer text = {0};
    autofree_buffer struct buffer program = {0};
    assert_succeeded(policy_load(path, &text, &policy, &err), &err);
    assert_succeeded(policy_load_syscall_filter(path, &policy, &program, &err), &err);
    assert_int_equal(run_native(&program, SCMP_SYS(read), 0, 0, 0), SCMP_ACT_LOG);

    copy_string(policy.syscalls_path, sizeof(policy.syscalls_path), profile_path);
    assert_succeeded(policy_load_syscall_filter("elsewhere/p.yaml", &policy, &program, &err), &err);

    assert_int_equal(unlink(profile_path), 0);
    assert_int_equal(policy_load_syscall_filter(path, &policy, &program, &err), -ENOENT);
    assert_mentions(&err, profile_path);
    assert_int_equal(unlink(path), 0);
    assert_int_equal(policy_load(path, &text, &policy, &err), -ENOENT);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_shipped_files_show_the_defaults),
        cmocka_unit_test(a_name_cannot_leave_the_folder),
        cmocka_unit_test(only_missing_settings_give_the_defaults),
        cmocka_unit_test(a_profile_is_found_beside_its_policy),
    };
    return cmocka_run_group_tests(tests, make_folder, remove_folder);
}
