#include "policy/policy.h"

#include "support.h"

#define V1 "version: 1\n"
#define LIMITS V1 "limits:\n  "

static const char SAMPLE[] = V1 "images: [base, tools]\n"
                                "root: false\n"
                                "syscalls: strict\n"
                                "limits:\n"
                                "  cpus: 0.5\n"
                                "  memory: 512MiB\n"
                                "  disk: 1536MiB\n"
                                "  processes: 64\n"
                                "  lifetime: 1h30m\n";

static struct policy parse(const char *text)
{
    struct policy policy;
    struct error err;
    assert_succeeded(policy_parse("p.yaml", text, strlen(text), &policy, &err), &err);
    return policy;
}

static struct error refusal_of(const char *text)
{
    struct policy policy = {.image_count = 7};
    struct error err;
    if (policy_parse("p.yaml", text, strlen(text), &policy, &err) >= 0)
        fail_msg("accepted: %s", text);
    assert_int_equal(policy.image_count, 7);
    return err;
}

static void assert_reads_as_sample(const void *text, size_t size)
{
    struct policy policy;
    struct error err;
    assert_succeeded(policy_parse("p.yaml", text, size, &policy, &err), &err);
    assert_int_equal(policy.image_count, 2);
    assert_string_equal(policy.images[0], "base");
    assert_string_equal(policy.images[1], "tools");
    assert_false(policy.root);
    assert_int_equal(policy.syscalls, SYSCALLS_STRICT);
    assert_memory_equal(&policy.limits, (&(struct limits){500, 64, 512 * MIB, 1536 * MIB, 5400000}),
                        sizeof(policy.limits));
}

static void a_version_alone_gives_the_defaults(void **state)
{
    struct policy policy = parse(V1);
    assert_int_equal(policy.isolation, ISOLATION_CONTAINER);
    assert_true(policy_allows_image(&policy, "base"));
    assert_true(policy_allows_image(&policy, "code-interpreter-v1"));
    assert_false(policy_allows_image(&policy, "bas"));
    assert_true(policy.root);
    assert_int_equal(policy.syscalls, SYSCALLS_DEFAULT);
    assert_memory_equal(&policy.limits, (&(struct limits){2000, 512, 2 * GIB, 4 * GIB, 3600000}),
                        sizeof(policy.limits));
}

static void an_empty_list_allows_no_image(void **state)
{
    struct policy policy = parse(V1 "images: []");
    assert_false(policy_allows_image(&policy, "base"));
    assert_false(policy_allows_image(&policy, ""));
}

static void every_way_of_typing_reads_the_same(void **state)
{
    static const char *const texts[] = {
        SAMPLE,
        "---\nVersion: \"1\"\nISOLATION: Container\nImages:\n- Base\n- 'TOOLS'\n- base\n\nRoot: No # "
        "\u201chm\u201d\n"
        "syscalls: STRICT\nLimits:\n    CPUs: 500m\n    memory: 512 mb\n    disk: 1.5G\n"
        "    processes: '64'\n    lifetime: 90 minutes\n...\n",
        "{\"images\":[\"base\",\"tools\"],\"root\":false,\"syscalls\":\"strict\",\"limits\":{\"cpus\":0.5,"
        "\"memory\":\"512Mi\",\"disk\":\"1.5Gi\",\"processes\":64,\"lifetime\":\"1h 30m\"},\"version\":1}",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        assert_reads_as_sample(texts[i], strlen(texts[i]));
    assert_true(parse(V1 "root: True").root);
    assert_true(parse(V1 "root: yes").root);
}

static void every_way_of_saving_reads_the_same(void **state)
{
    autofree_buffer struct buffer windows = {0};
    autofree_buffer struct buffer utf16 = {0};
    buffer_append_string(&windows, "\ufeff");
    buffer_append_string(&utf16, "\xff\xfe");
    for (const char *next = SAMPLE; *next; next++) {
        buffer_printf(&windows, "%s%c", *next == '\n' ? "\r" : "", *next);
        buffer_append(&utf16, (char[]){*next, 0}, 2);
    }
    assert_reads_as_sample(windows.data, windows.length);
    assert_reads_as_sample(utf16.data, utf16.length);
}

static void the_ends_of_each_range_are_allowed(void **state)
{
    struct policy least = parse(LIMITS "{cpus: 0.05, memory: 32M, disk: 16M, processes: 8, lifetime: 1s}");
    struct policy most = parse(LIMITS "{cpus: 1024, memory: 4T, disk: 4T, processes: 65536, lifetime: 365d}");
    assert_memory_equal(&least.limits, &LIMITS_MIN, sizeof(LIMITS_MIN));
    assert_memory_equal(&most.limits, &LIMITS_MAX, sizeof(LIMITS_MAX));

    static const char *const beyond[] = {
        LIMITS "cpus: 0.049",       LIMITS "cpus: 1024.001",   LIMITS "memory: 32767K",
        LIMITS "memory: 4097G",     LIMITS "disk: 16383K",     LIMITS "disk: 4097G",
        LIMITS "processes: 7",      LIMITS "processes: 65537", LIMITS "lifetime: 999ms",
        LIMITS "lifetime: 365d1ms",
    };
    for (size_t i = 0; i < COUNT_OF(beyond); i++) {
        struct error err = refusal_of(beyond[i]);
        assert_mentions(&err, "is out of range; use ");
    }
}

static void a_mistake_names_its_line_cause_and_fix(void **state)
{
    static const char *const mistakes[][3] = {
        {"", "1: the file sets nothing", "version: 1"},
        {"root: true\n", "1: the version is missing", "version: 1"},
        {"novel: 1\nversion: 2\n", "2: version: \"2\" is not a version", "version: 1"},
        {"verison: 1\n", "1: unknown field \"verison\"", "did you mean version?"},
        {LIMITS "mem: 1G\n", "3: limits: unknown field", "did you mean memory?"},
        {V1 "memory: 1G\n", "2: unknown field", "memory, indented under `limits:`"},
        {V1 "limits.cpus: 1\n", "2: unknown field", "cpus, indented under `limits:`"},
        {LIMITS "root: no\n", "3: limits: unknown field", "root, at the top level"},
        {V1 "zzz: 1\n", "2: unknown field", "version, isolation, images, root, syscalls, limits"},
        {V1 "root: no\nRoot: yes\n", "3: root: already set on line 2", "keep one"},
        {V1 "root: flase\n", "2: root: unknown value", "did you mean false?"},
        {V1 "root: 0\n", "2: root: unknown value", "true, false"},
        {V1 "root:\nimages: []\n", "2: root: found no value", "remove the line"},
        {V1 "root: [no]\n", "2: root: found a list", "one value"},
        {V1 "images: ~\n", "2: images: found no value", "[] for none"},
        {V1 "limits:\n", "2: limits: found no value", "indented"},
        {V1 "images: base\n", "2: images: found the text", "a list"},
        {V1 "images:\n  -base\n", "3: images: found the text", "space after each dash"},
        {V1 "images:\n- base\n-\n", "4: images: an empty item", "remove it"},
        {V1 "images: [a b]\n", "2: images: \"a b\" is not an image name", "commas"},
        {V1 "images: [../a]\n", "2: images: \"../a\" is not an image name", "letters"},
        {V1 "images: [[a]]\n", "2: images: an item is not a name", "[base]"},
        {V1 "isolation: gVisor\n", "2: isolation: gvisor is not available", "container"},
        {V1 "isolation: microvm\n", "2: isolation: microvm is not available", "container"},
        {V1 "syscalls: stirct\n", "2: syscalls: unknown value", "did you mean strict?"},
        {V1 "syscalls: \"a\\e.json\"\n", "2: syscalls: \"a\\x1b.json\" has a control", "remove"},
        {LIMITS "memory: 512\n", "3: limits.memory: \"512\" lacks a unit", "512MiB"},
        {LIMITS "disk: 1,5G\n", "3: limits.disk: \"1,5G\" has a comma", "1.5GiB"},
        {LIMITS "lifetime: 60\n", "3: limits.lifetime: \"60\" lacks a unit", "90s"},
        {LIMITS "processes: 0100\n", "3: limits.processes: \"0100\" could be octal", "leading zero"},
        {LIMITS "processes: 1,024\n", "3: limits.processes: \"1,024\" is not", "digits alone"},
        {V1 "limits:\n\tcpus: 1\n", "3: a tab", "spaces"},
        {"version:1\n\nroot: no\n", "1: no space after the colon", "name: value"},
        {V1 "root:no\n", "2: no space after the colon", "name: value"},
        {LIMITS "cpus:1\n", "3: limits: found the text", "space after each colon"},
        {V1 "root = no\n", "2: `=` in place of a colon", "name: value"},
        {V1 "syscalls: \u201cstrict\u201d\n", "2: curly quotes", "straight"},
        {V1 "root:\u00a0no\n", "2: a non-breaking space", "ordinary space"},
        {V1 "limits:\n\u00a0\u00a0cpus: 1\n", "3: a non-breaking space", "ordinary space"},
        {"```yaml\n" V1, "1: a Markdown code fence", "remove"},
        {V1 "images: [base\nroot: no\n", "2: invalid YAML", "closed"},
        {V1 "syscalls: \"strict\nroot: no\n", "2: invalid YAML", "closed"},
        {LIMITS "cpus: 1\n   disk: 1G\n", "4: invalid YAML", "indentation"},
        {V1 "# caf\xe9 au lait\n", "2: invalid trailing UTF-8", "save the file"},
        {V1 "\"root\\0x\": no\n", "2: a NUL", "remove"},
        {V1 "---\nroot: no\n", "2: a second YAML document", "remove"},
        {V1 "a: &a [x, x]\nb: [*a, *a]\n", "3: aliases", "write the value out"},
        {V1 "root: !!bool no\n", "2: tags", "remove"},
        {V1 "[root]: no\n", "2: a field with no name", "name: value"},
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        char start[128];
        format_string(start, sizeof(start), "p.yaml:%s", mistakes[i][1]);
        struct error err = refusal_of(mistakes[i][0]);
        assert_mentions(&err, start);
        assert_mentions(&err, mistakes[i][2]);
    }
}

static void a_field_that_is_not_enforced_is_refused(void **state)
{
    static const char *const texts[] = {
        V1 "budget: {}",     V1 "egress: [{host: a.test, meter: a}]",
        V1 "previews: true", V1 "build: true",
        V1 "volumes: true",  V1 "memory_snapshots: true",
        LIMITS "idle: 5m",   LIMITS "paused_for: 1d",
    };
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct error err = refusal_of(texts[i]);
        assert_mentions(&err, "not enforced by this version");
    }
}

static void depth_size_and_counts_are_bounded(void **state)
{
    autofree_buffer struct buffer text = {0};
    buffer_append_string(&text, V1 "images:\n");
    for (int i = 0; i < POLICY_IMAGES_MAX; i++)
        buffer_printf(&text, "- %0*d\n", NAME_LENGTH_MAX, i);
    assert_int_equal(parse(buffer_string(&text)).image_count, POLICY_IMAGES_MAX);
    buffer_append_string(&text, "- one-more");
    struct error err = refusal_of(buffer_string(&text));
    assert_mentions(&err, "more than 64 images");
    buffer_printf(&text, "%0*d", NAME_LENGTH_MAX, 0);
    err = refusal_of(buffer_string(&text));
    assert_mentions(&err, "is not an image name");

    buffer_truncate(&text, 0);
    while (text.length < POLICY_FILE_SIZE_MAX)
        buffer_append_string(&text, "[");
    err = refusal_of(buffer_string(&text));
    assert_mentions(&err, "nested too deeply");
    buffer_append_string(&text, "[");
    err = refusal_of(buffer_string(&text));
    assert_mentions(&err, "larger than 256 KiB");
}

static void every_tier_has_a_name(void **state)
{
    enum isolation parsed;
    for (enum isolation isolation = 0; isolation < ISOLATION_COUNT; isolation++) {
        assert_int_equal(isolation_parse(isolation_name(isolation), &parsed), 0);
        assert_int_equal(parsed, isolation);
    }
    assert_int_equal(isolation_parse("vm", &parsed), -EINVAL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_version_alone_gives_the_defaults),
        cmocka_unit_test(an_empty_list_allows_no_image),
        cmocka_unit_test(every_way_of_typing_reads_the_same),
        cmocka_unit_test(every_way_of_saving_reads_the_same),
        cmocka_unit_test(the_ends_of_each_range_are_allowed),
        cmocka_unit_test(a_mistake_names_its_line_cause_and_fix),
        cmocka_unit_test(a_field_that_is_not_enforced_is_refused),
        cmocka_unit_test(depth_size_and_counts_are_bounded),
        cmocka_unit_test(every_tier_has_a_name),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
