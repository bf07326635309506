#include "policy/cache.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "support.h"

#define ONE_RULE "version: 1\negress: [{host: a.test}]\n"
#define TWO_RULES "version: 1\negress: [{host: a.test}, {host: b.test}]\n"
#define MISTAKEN "version: 1\negress: [{host: a.test}, {hots: b.test}]\n"

static char folder[] = "/tmp/berm-cache-XXXXXX";
static const char PATH[] = "policies/p.yaml";
static struct policy_cache cache;

static int enter_folder(void **state)
{
    return mkdtemp(folder) && chdir(folder) == 0 && setenv("BERM_CONFIG", folder, 1) == 0
               ? mkdir("policies", 0700)
               : -1;
}

static int remove_folder(void **state)
{
    policy_cache_free(&cache);
    (void)remove(PATH);
    return rmdir("policies") | rmdir(folder);
}

/* Removes the file if `text` is NULL. */
static enum policy_change refresh_with(const char *text)
{
    (void)remove(PATH);
    if (text)
        assert_int_equal(create_file_at(AT_FDCWD, PATH, 0600, text, strlen(text)), 0);
    return policy_cache_refresh(policy_cache_entry(&cache, "p"));
}

static struct cached_policy *fresh_entry(void)
{
    policy_cache_free(&cache);
    return policy_cache_entry(&cache, "p");
}

static void assert_state(const struct cached_policy *cached, int status, size_t rule_count)
{
    assert_int_equal(cached->status, status);
    assert_int_equal(cached->usable, rule_count > 0);
    assert_int_equal(cached->policy.egress.count, rule_count);
}

static void outwait_grace(void)
{
    usleep((POLICY_MISSING_GRACE_MS + 10) * 1000);
}

static void a_mistake_leaves_the_last_sound_version_and_is_told_once(void **state)
{
    struct cached_policy *cached = fresh_entry();
    assert_int_equal(refresh_with(ONE_RULE), POLICY_REPLACED);
    assert_int_equal(refresh_with(ONE_RULE), POLICY_UNCHANGED);
    static const char *const mistakes[][2] = {{MISTAKEN, "p.yaml:2: egress[2]"}, {"", "sets nothing"}};
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        assert_int_equal(refresh_with(mistakes[i][0]), POLICY_REJECTED);
        assert_int_equal(refresh_with(mistakes[i][0]), POLICY_UNCHANGED);
        assert_mentions(&cached->mistake, mistakes[i][1]);
        assert_state(cached, -EUCLEAN, 1);
        assert_string_equal(buffer_string(&cached->text), ONE_RULE);
    }
    assert_int_equal(refresh_with(ONE_RULE), POLICY_REPLACED);
    assert_state(cached, 0, 1);
    assert_int_equal(refresh_with(TWO_RULES), POLICY_REPLACED);
    assert_state(cached, 0, 2);
}

static void a_file_that_cannot_be_read_is_a_mistake(void **state)
{
    struct cached_policy *cached = fresh_entry();
    refresh_with(ONE_RULE);
    assert_int_equal(unlink(PATH) | mkdir(PATH, 0700), 0);
    assert_int_equal(policy_cache_refresh(cached), POLICY_REJECTED);
    assert_state(cached, -EUCLEAN, 1);
}

static void a_file_that_was_never_sound_allows_nothing(void **state)
{
    struct cached_policy *cached = fresh_entry();
    assert_null(policy_cache_entry(&cache, "../p"));
    assert_int_equal(refresh_with(MISTAKEN), POLICY_REJECTED);
    assert_state(cached, -EUCLEAN, 0);
    refresh_with(NULL);
    assert_state(cached, -ENOENT, 0);
}

static void saving_by_rename_is_not_removal(void **state)
{
    struct cached_policy *cached = fresh_entry();
    refresh_with(ONE_RULE);
    for (int save = 0; save < 2; save++) {
        assert_int_equal(refresh_with(NULL), POLICY_UNCHANGED);
        assert_state(cached, 0, 1);
        assert_int_equal(refresh_with(ONE_RULE), POLICY_UNCHANGED);
        outwait_grace();
    }
}

static void a_file_that_stays_away_is_withdrawn_for_good(void **state)
{
    struct cached_policy *cached = fresh_entry();
    refresh_with(ONE_RULE);
    refresh_with(NULL);
    outwait_grace();
    assert_int_equal(refresh_with(NULL), POLICY_REPLACED);
    assert_int_equal(refresh_with(NULL), POLICY_UNCHANGED);
    assert_state(cached, -ENOENT, 0);
    refresh_with(MISTAKEN);
    assert_state(cached, -EUCLEAN, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mistake_leaves_the_last_sound_version_and_is_told_once),
        cmocka_unit_test(a_file_that_cannot_be_read_is_a_mistake),
        cmocka_unit_test(a_file_that_was_never_sound_allows_nothing),
        cmocka_unit_test(saving_by_rename_is_not_removal),
        cmocka_unit_test(a_file_that_stays_away_is_withdrawn_for_good),
    };
    return cmocka_run_group_tests(tests, enter_folder, remove_folder);
}
