#include "policy/syscall_filter.h"

#include "interpreter.h"
#include "support.h"

/* Profiles are written with single quotes here. */
#define ALLOWING(entries) "{'defaultAction': 'SCMP_ACT_ALLOW', 'syscalls': [" entries "]}"
#define DENYING(entries) "{'defaultAction': 'SCMP_ACT_ERRNO', 'syscalls': [" entries "]}"
#define ALLOW_READ(more) "{'names': ['read'], 'action': 'SCMP_ACT_ALLOW'" more "}"
#define DENY_READ(more) "{'name': 'read', 'action': 'SCMP_ACT_ERRNO'" more "}"
#define FIRST(op, value) "{'index': 0, 'op': 'SCMP_CMP_" op "', 'value': " value "}"

#define ALLOW SCMP_ACT_ALLOW
#define DENY SCMP_ACT_ERRNO(EPERM)

static int compile(const char *profile, struct buffer *program, struct error *err)
{
    autofree char *json = strdup(profile);
    for (char *quote = json; (quote = strchr(quote, '\''));)
        *quote = '"';
    return syscall_filter_from_oci("s.json", json, strlen(json), program, err);
}

static uint32_t action_for(const char *profile, int number, uint64_t argument)
{
    autofree_buffer struct buffer program = {0};
    struct error err;
    assert_succeeded(compile(profile, &program, &err), &err);
    return run_native(&program, number, argument, 0, 0);
}

static uint32_t action_for_read(const char *profile, uint64_t argument)
{
    return action_for(profile, SCMP_SYS(read), argument);
}

static void actions_and_errnos_are_kept(void **state)
{
    assert_int_equal(action_for_read(DENYING(ALLOW_READ(", 'args': null, 'comment': ''")), 0), ALLOW);
    assert_int_equal(action_for_read("\ufeff" ALLOWING(DENY_READ("")), 0), DENY);
    assert_int_equal(action_for_read(ALLOWING(DENY_READ(", 'errnoRet': 13")), 0), SCMP_ACT_ERRNO(13));
    assert_int_equal(action_for_read("{'defaultAction': 'SCMP_ACT_ERRNO', 'defaultErrnoRet': 5}", 0),
                     SCMP_ACT_ERRNO(5));
    assert_int_equal(action_for_read("{'defaultAction': 'SCMP_ACT_KILL_PROCESS'}", 0), SCMP_ACT_KILL_PROCESS);
}

static void arguments_are_compared(void **state)
{
    const char *either = DENYING(ALLOW_READ(", 'args': [" FIRST("EQ", "3") ", " FIRST("EQ", "-1") "]"));
    assert_int_equal(action_for_read(either, 3), ALLOW);
    assert_int_equal(action_for_read(either, UINT64_MAX), ALLOW);
    assert_int_equal(action_for_read(either, 4), DENY);

    const char *masked = DENYING(ALLOW_READ(", 'args': [" FIRST("MASKED_EQ", "6, 'valueTwo': 2") "]"));
    assert_int_equal(action_for_read(masked, 11), ALLOW);
    assert_int_equal(action_for_read(masked, 6), DENY);
}

static void a_denial_survives_an_overlapping_allowance(void **state)
{
    const char *profile = DENYING(ALLOW_READ("") ", " DENY_READ(", 'args': [" FIRST("GT", "2") "]"));
    assert_int_equal(action_for_read(profile, 2), ALLOW);
    assert_int_equal(action_for_read(profile, 3), DENY);
}

static void includes_and_excludes_are_judged_for_the_workload(void **state)
{
    static const struct {
        const char *selector;
        bool applies;
    } cases[] = {
        {"'includes': {}, 'excludes': {}", true},
        {"'includes': {'caps': ['CAP_SYS_CHROOT', 'CAP_SETFCAP']}", true},
        {"'includes': {'caps': ['CAP_SYS_CHROOT', 'CAP_SYS_ADMIN']}", false},
        {"'includes': {'caps': ['CAP_AUDIT_CONTROL']}", false},
        {"'includes': {'arches': ['amd64', 'arm64']}", true},
        {"'includes': {'arches': ['s390x', 'x86']}", false},
        {"'includes': {'minKernel': '4.8'}", true},
        {"'includes': {'minKernel': '100.0'}", false},
        {"'excludes': {'caps': ['CAP_SYS_ADMIN'], 'arches': ['s390']}", true},
        {"'excludes': {'caps': ['CAP_SYS_ADMIN', 'CAP_KILL']}", false},
        {"'excludes': {'arches': ['amd64', 'arm64']}", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        char profile[256];
        format_string(profile, sizeof(profile), ALLOWING(DENY_READ(", %s")), cases[i].selector);
        assert_int_equal(action_for_read(profile, 0), cases[i].applies ? DENY : ALLOW);
    }
}

static void names_beyond_libseccomp_never_weaken_a_profile(void **state)
{
    const int mseal = 462;
    const char *denying = DENYING("{'names': ['mseal', 'from_the_future'], 'action': 'SCMP_ACT_ALLOW'}");
    assert_int_equal(action_for(denying, mseal, 0), ALLOW);
    assert_int_equal(action_for(denying, mseal - 1, 0), DENY);
    assert_int_equal(action_for(denying, mseal + 1, 0), SCMP_ACT_ERRNO(ENOSYS));
    assert_int_equal(
        action_for(ALLOWING("{'names': ['mseal', 'vm86'], 'action': 'SCMP_ACT_ERRNO'}"), mseal, 0), DENY);
}

static void other_abis_stay_shut_whatever_is_listed(void **state)
{
    autofree_buffer struct buffer program = {0};
    struct error err;
    assert_succeeded(
        compile("{'defaultAction': 'SCMP_ACT_ALLOW', 'architectures': ['SCMP_ARCH_X86'], 'archMap': "
                "[{'architecture': 'SCMP_ARCH_X86_64', 'subArchitectures': ['SCMP_ARCH_X32']}]}",
                &program, &err),
        &err);
    assert_int_equal(run_native(&program, 1, 0, 0, 0), ALLOW);
    assert_int_equal(run_native(&program, 0x40000001, 0, 0, 0), SCMP_ACT_ERRNO(ENOSYS));
    assert_int_equal(run_filter(&program, &(struct seccomp_data){.nr = 1, .arch = AUDIT_ARCH_I386}),
                     SCMP_ACT_KILL_PROCESS);
}

static void a_mistake_names_its_place(void **state)
{
    static const char *const mistakes[][2] = {
        {"{\n'defaultAction': 1,\n}", "s.json:3: "},
        {"{'syscalls': [], 'syscalls': []}", "duplicate"},
        {"[]", "not an object"},
        {"{}", "defaultAction: missing"},
        {"{'defaultAction': 'SCMP_ACT_ALOW'}", "did you mean SCMP_ACT_ALLOW?"},
        {"{'defaultAction': 'SCMP_ACT_TRACE'}", "another process"},
        {"{'listenerPath': 'listener.sock'}", "seccomp listener"},
        {"{'syscall': []}", "did you mean syscalls?"},
        {"{'defaultAction': 'SCMP_ACT_LOG', 'syscalls': {}}", "syscalls: not a list"},
        {"{'defaultAction': 'SCMP_ACT_LOG', 'architectures': ['amd64']}", "architectures[0]: not an"},
        {ALLOWING("{'name': 'read', 'action': 'SCMP_ACT_NOTIFY'}"), "syscalls[0]: action: SCMP_ACT_NOTIFY"},
        {ALLOWING("{'names': ['read', 'monut'], 'action': 'SCMP_ACT_ERRNO'}"), "names[1]: \"monut\" is not"},
        {DENYING("{'name': 'monut', 'action': 'SCMP_ACT_KILL'}"), "cannot be denied"},
        {DENYING("{'name': 'read ', 'action': 'SCMP_ACT_ALLOW'}"), "not a call's name"},
        {DENYING("{'action': 'SCMP_ACT_ALLOW'}"), "one of name and names"},
        {DENYING(ALLOW_READ(", 'name': 'write'")), "one of name and names"},
        {DENYING(ALLOW_READ(", 'arg': []")), "did you mean args?"},
        {DENYING(ALLOW_READ(", 'errnoRet': 1")), "only SCMP_ACT_ERRNO"},
        {ALLOWING(DENY_READ(", 'errnoRet': 65536")), "not an errno"},
        {ALLOWING(DENY_READ(", 'includes': {'caps': ['CAP_KIL']}")), "did you mean CAP_KILL?"},
        {ALLOWING(DENY_READ(", 'includes': {'arches': ['x86_64']}")), "includes: arches[0]"},
        {ALLOWING(DENY_READ(", 'includes': {'minKernel': 4.8}")), "minKernel: not a version"},
        {ALLOWING(DENY_READ(", 'args': [{'index': 6, 'op': 'SCMP_CMP_EQ', 'value': 0}]")), "args[0]: index"},
        {ALLOWING(DENY_READ(", 'args': [" FIRST("EQ", "'1'") "]")), "not a whole number"},
        {ALLOWING(DENY_READ(", 'args': [" FIRST("EQ", "18446744073709551615") "]")), "two's complement"},
        {ALLOWING(DENY_READ(", 'args': [" FIRST("MASKED_EQ", "1, 'valueTwo': 3") "]")), "outside the mask"},
        {ALLOWING(DENY_READ(", 'args': [" FIRST("GT", "1") ", " FIRST("LT", "5") "]")), "both or either"},
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        autofree_buffer struct buffer program = {0};
        struct error err;
        assert_int_equal(compile(mistakes[i][0], &program, &err), -EINVAL);
        assert_mentions(&err, mistakes[i][1]);
        assert_int_equal(program.length, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(actions_and_errnos_are_kept),
        cmocka_unit_test(arguments_are_compared),
        cmocka_unit_test(a_denial_survives_an_overlapping_allowance),
        cmocka_unit_test(includes_and_excludes_are_judged_for_the_workload),
        cmocka_unit_test(names_beyond_libseccomp_never_weaken_a_profile),
        cmocka_unit_test(other_abis_stay_shut_whatever_is_listed),
        cmocka_unit_test(a_mistake_names_its_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
