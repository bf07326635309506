#include "sandbox/admission.h"

#include "../base/support.h"
#include "installation.h"

#define TIGHT                                                             \
    "version: 1\nimages: [base, absent]\nroot: false\nsyscalls: strict\n" \
    "limits: {cpus: 1, memory: 256MiB, disk: 64MiB, processes: 32, lifetime: 1m}\n"

static const uint64_t MIB = 1 << 20;

static struct scratch scratch;
static struct registry registry;
static struct admitted admitted;
static struct reason refusal;
static struct error err;

/* Takes the request's JSON. */
static int judge(struct sandbox_request request)
{
    admitted_free(&admitted);
    admitted = (struct admitted){0};
    refusal = (struct reason){0};
    request.policy = request.policy ? request.policy : "tight";
    int r = admit(&registry, request, &admitted, &refusal, &err);
    json_decref(request.metadata);
    json_decref(request.variables);
    return r;
}

#define JUDGE(...) judge((struct sandbox_request){__VA_ARGS__})

static json_t *pair(const char *name, const char *value)
{
    return json_pack("{ss}", name, value);
}

static json_t *filler(const char *name, int size)
{
    return json_pack("{so}", name, json_sprintf("%*s", size, ""));
}

static void test_a_bare_request_gets_what_the_policy_says(void **state)
{
    assert_int_equal(JUDGE(.actor.key = "bot", .variables = pair("LANG", "a=b")), 0);
    struct launcher_request expected = {LAUNCHER_START,
                                        ISOLATION_CONTAINER,
                                        SYSCALLS_STRICT,
                                        false,
                                        1000,
                                        32,
                                        256 * MIB,
                                        64 * MIB,
                                        60000,
                                        "",
                                        IMAGE_DIGEST,
                                        "tight"};
    assert_true(is_sandbox_id(admitted.record.id));
    copy_string(expected.id, sizeof(expected.id), admitted.record.id);
    assert_memory_equal(&admitted.launch, &expected, offsetof(struct launcher_request, policy) + NAME_SIZE);
    assert_string_equal(admitted.record.key, "bot");
    assert_int_equal(admitted.record.timeout_ms, 60000);
    assert_string_equal(admitted.policy_digest.hex, digest_of(BYTES(TIGHT)).hex);

    struct reader setup = {.data = admitted.setup.data, .size = admitted.setup.length};
    assert_string_equal(get_string(&setup), admitted.record.id);
    assert_string_equal(get_string(&setup), "user");
    assert_string_equal(get_string(&setup), "/home/user");
    assert_false(get_u8(&setup));
    struct reader variables = get_list(&setup);
    const char *last = list_next(&variables);
    assert_string_equal(last, "LANG=C");
    while (variables.size > 0)
        last = list_next(&variables);
    assert_string_equal(last, "LANG=a=b");
}

static void test_a_request_for_more_is_refused_by_its_rule(void **state)
{
    const struct {
        struct sandbox_request request;
        const char *rule, *limit;
    } rows[] = {
        {{.millicpus = 1001}, "limits.cpus", "1"},
        {{.metadata = pair("berm.cpus", "2")}, "limits.cpus", "1"},
        {{.memory_bytes = 256 * MIB + 1}, "limits.memory", "256 MiB"},
        {{.memory_bytes = 64 * MIB, .metadata = pair("berm.memory", "1GiB")}, "limits.memory", "256 MiB"},
        {{.image = "unlisted"}, "images", ""},
        {{.image = "../images/base"}, "images", ""},
        {{.image = ""}, "images", ""},
    };
    scratch_write(&scratch, "images/unlisted.json", IMAGE_SETTINGS(1));
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        assert_row(judge(rows[i].request) == -EPERM, rows[i].rule);
        assert_string_equal(refusal.code, "policy_denied");
        assert_string_equal(refusal.rule, rows[i].rule);
        assert_string_equal(refusal.limit, rows[i].limit);
        assert_contains(err.message, "(policy \"tight\", ");
    }
}

static void test_a_request_gets_exactly_what_it_asks_for_within_the_policy(void **state)
{
    static const uint32_t cpus[] = {0, 1, 49, 50, 999, 1000, 1001, UINT32_MAX};
    const uint64_t sizes[] = {
        0, 1, 32 * MIB - 1, 32 * MIB, 256 * MIB, 256 * MIB + 1, (1ULL << 32) + 64 * MIB};
    for (size_t i = 0; i < COUNT_OF(cpus) * COUNT_OF(sizes) * ISOLATION_COUNT; i++) {
        struct sandbox_request request = {.millicpus = cpus[i % COUNT_OF(cpus)],
                                          .memory_bytes = sizes[i % COUNT_OF(sizes)],
                                          .tier = isolation_name(i % ISOLATION_COUNT)};
        uint32_t millicpus = request.millicpus ? request.millicpus : 1000;
        uint64_t memory = request.memory_bytes ? request.memory_bytes : 256 * MIB;
        bool within = millicpus >= 50 && millicpus <= 1000 && memory >= 32 * MIB && memory <= 256 * MIB;
        assert_int_equal(judge(request) == 0, within);
        if (!within)
            continue;
        assert_int_equal(admitted.launch.millicpus, millicpus);
        assert_int_equal(admitted.launch.memory_bytes, memory);
        assert_int_equal(admitted.launch.isolation, i % ISOLATION_COUNT);
        assert_int_equal(admitted.record.narrowed,
                         (millicpus < 1000 ? NARROWED_CPUS : 0) | (memory < 256 * MIB ? NARROWED_MEMORY : 0));
    }
    assert_int_equal(JUDGE(.metadata = pair("berm.cpus", "0.5"), .timeout_ms = 86400000), 0);
    assert_true(admitted.launch.millicpus == 500 && admitted.launch.lifetime_ms == 60000);
}

static void test_a_wish_that_cannot_be_honoured_is_never_ignored(void **state)
{
    static const char *const rows[][2] = {{"berm.cpus", "0"},    {"berm.memory", "0B"},
                                          {"berm.cpus", "many"}, {"berm.memory", "-1"},
                                          {"berm.tier", "vm"},   {"berm.teir", "microvm"}};
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        assert_row(JUDGE(.metadata = pair(rows[i][0], rows[i][1])) == -EINVAL, rows[i][1]);
    assert_int_equal(JUDGE(.metadata = pair("berm.budget_usd", "1")), -ENOSYS);
    assert_int_equal(JUDGE(.metadata = pair("bermuda", "1")), 0);
}

static void test_metadata_and_variables_are_bounded_strings(void **state)
{
    assert_int_equal(JUDGE(.metadata = json_array()), -EINVAL);
    assert_int_equal(JUDGE(.metadata = json_pack("{si}", "a", 1)), -EINVAL);
    assert_int_equal(JUDGE(.metadata = filler("a", METADATA_SIZE_MAX)), -E2BIG);
    assert_int_equal(JUDGE(.metadata = filler("a", METADATA_SIZE_MAX - 1)), 0);

    assert_int_equal(JUDGE(.variables = json_array()), -EINVAL);
    assert_int_equal(JUDGE(.variables = json_pack("{sn}", "A")), -EINVAL);
    assert_int_equal(JUDGE(.variables = pair("A=B", "c")), -EINVAL);
    assert_int_equal(JUDGE(.variables = pair("", "c")), -EINVAL);
    assert_int_equal(JUDGE(.variables = filler("A", ARGUMENT_SIZE_MAX - 1)), -E2BIG);
    assert_int_equal(JUDGE(.variables = filler("A", ARGUMENT_SIZE_MAX - 2)), 0);
    json_t *two = filler("A", SANDBOX_VARIABLES_SIZE_MAX / 2);
    assert_int_equal(json_object_set(two, "B", json_object_get(two, "A")), 0);
    assert_int_equal(JUDGE(.variables = two), -E2BIG);
}

static void test_a_missing_or_damaged_file_admits_nothing(void **state)
{
    scratch_write(&scratch, "policies/broken.yaml", "version: 1\nroots: false\n");
    assert_int_equal(JUDGE(.policy = "broken"), -EUCLEAN);
    assert_int_equal(JUDGE(.policy = "absent"), -ENOENT);
    assert_int_equal(JUDGE(.policy = "../policies/default"), -EINVAL);
    assert_int_equal(JUDGE(.policy = "default"), 0);

    assert_int_equal(JUDGE(.image = "absent"), -ENOENT);
    static const char *const rows[][2] = {
        {IMAGE_SETTINGS(2), "needs a later version"},
        {IMAGE_SETTINGS(0), "damaged"},
        {"{", "damaged"},
        {"{\"format\": 1, \"digest\": \"../a\", \"user\": \"\", \"workdir\": \"\", \"env\": {}}", "damaged"},
    };
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        scratch_write(&scratch, "images/absent.json", rows[i][0]);
        assert_row(JUDGE(.image = "absent") == -EIO && strstr(err.message, rows[i][1]), rows[i][0]);
    }
}

static void test_a_full_host_refuses(void **state)
{
    registry.settings.min_free_disk_bytes = 1ULL << 60;
    assert_int_equal(JUDGE(.image = "base"), -EDQUOT);
    assert_string_equal(refusal.rule, "min_free_disk");
    registry.settings.min_free_disk_bytes = 1;
    registry.count = SANDBOXES_MAX;
    assert_int_equal(JUDGE(.image = "base"), -EAGAIN);
    assert_string_equal(refusal.code, "host_full");
    registry.count--;
    assert_int_equal(JUDGE(.image = "base"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_bare_request_gets_what_the_policy_says),
        cmocka_unit_test(test_a_request_for_more_is_refused_by_its_rule),
        cmocka_unit_test(test_a_request_gets_exactly_what_it_asks_for_within_the_policy),
        cmocka_unit_test(test_a_wish_that_cannot_be_honoured_is_never_ignored),
        cmocka_unit_test(test_metadata_and_variables_are_bounded_strings),
        cmocka_unit_test(test_a_missing_or_damaged_file_admits_nothing),
        cmocka_unit_test(test_a_full_host_refuses),
    };
    installation_create(&scratch);
    scratch_write(&scratch, "policies/tight.yaml", TIGHT);
    registry.keepers.state_directory = scratch.fd;
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    policies_stop(&registry.policies);
    scratch_remove(&scratch);
    return failures;
}
