/* Reads an OCI seccomp profile, with Docker's additions. Jansson keeps no line numbers, so a mistake in
 * valid JSON is placed by its path: each reader puts its own step in front of the error. */
#include "policy/syscall_filter.h"

#include <sys/utsname.h>

#include "base/json.h"
#include "base/random.h"
#include "policy/mistake.h"
#include "policy/syscall_names.h"
#include "policy/syscall_rules.h"

#ifdef __x86_64__
#define NATIVE_ARCH "amd64"
#else
#define NATIVE_ARCH "arm64"
#endif

enum {
    ERRNO_MAX = 4095
};

/* The workload holds the first HELD_CAPABILITY_COUNT of these, at most. */
static const char *const CAPABILITIES[] = {
    "CAP_CHOWN",
    "CAP_DAC_OVERRIDE",
    "CAP_FOWNER",
    "CAP_FSETID",
    "CAP_KILL",
    "CAP_SETGID",
    "CAP_SETUID",
    "CAP_SETPCAP",
    "CAP_NET_BIND_SERVICE",
    "CAP_SYS_CHROOT",
    "CAP_AUDIT_WRITE",
    "CAP_SETFCAP",
    "CAP_AUDIT_CONTROL",
    "CAP_AUDIT_READ",
    "CAP_BLOCK_SUSPEND",
    "CAP_BPF",
    "CAP_CHECKPOINT_RESTORE",
    "CAP_DAC_READ_SEARCH",
    "CAP_IPC_LOCK",
    "CAP_IPC_OWNER",
    "CAP_LEASE",
    "CAP_LINUX_IMMUTABLE",
    "CAP_MAC_ADMIN",
    "CAP_MAC_OVERRIDE",
    "CAP_MKNOD",
    "CAP_NET_ADMIN",
    "CAP_NET_BROADCAST",
    "CAP_NET_RAW",
    "CAP_PERFMON",
    "CAP_SYSLOG",
    "CAP_SYS_ADMIN",
    "CAP_SYS_BOOT",
    "CAP_SYS_MODULE",
    "CAP_SYS_NICE",
    "CAP_SYS_PACCT",
    "CAP_SYS_PTRACE",
    "CAP_SYS_RAWIO",
    "CAP_SYS_RESOURCE",
    "CAP_SYS_TIME",
    "CAP_SYS_TTY_CONFIG",
    "CAP_WAKE_ALARM",
};
static const size_t HELD_CAPABILITY_COUNT = 12;

static const char *const ARCHES[] = {
    "amd64", "arm64",  "x86",     "x32",     "386",      "arm",      "loong64",   "loongarch64",
    "mips",  "mipsle", "mipsel",  "mips64",  "mips64le", "mipsel64", "mips64n32", "mipsel64n32",
    "ppc",   "ppc64",  "ppc64le", "riscv64", "s390",     "s390x",
};

struct profile {
    struct syscall_rules *rules;
    uint32_t default_action;
    int highest_number;
};

/* Go programs write null for what is absent. */
static json_t *member(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

static int find_word(const char *text, const char *const *words, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++)
        if (string_equal(text, words[i]))
            return (int)i;
    return refuse(err, -EINVAL, "%s is not supported; %s", excerpt_of(text).text,
                  advise_choice(text, words, count).text);
}

static int read_word(const json_t *value, const char *const *words, size_t count, struct error *err)
{
    if (!json_is_string(value))
        return refuse(err, -EINVAL, "missing or not a string; %s", advise_choice("", words, count).text);
    return find_word(json_string_value(value), words, count, err);
}

static int check_fields(json_t *object, const char *const *names, size_t count, struct error *err)
{
    if (!json_is_object(object))
        return refuse(err, -EINVAL, "not an object; write {\"%s\": ...}", names[0]);
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        int r = find_word(name, names, count, err);
        if (r < 0)
            return refuse(err, r, "the field %s", err->message);
    }
    return 0;
}

/* Calls `read_item` for each item of the member, which may be absent. */
static int read_list(const json_t *object, const char *name,
                     int (*read_item)(json_t *item, void *target, struct error *err), void *target,
                     struct error *err)
{
    const json_t *list = member(object, name);
    if (list && !json_is_array(list))
        return refuse(err, -EINVAL, "%s: not a list; put it in [ ]", name);
    for (size_t i = 0; i < json_array_size(list); i++) {
        int r = read_item(json_array_get(list, i), target, err);
        if (r < 0)
            return fail_within(err, r, "%s[%zu]", name, i);
    }
    return 0;
}

static int read_action(const json_t *object, const char *name, const char *errno_name, uint32_t *ret_action,
                       struct error *err)
{
    static const char *const names[] = {
        "SCMP_ACT_ALLOW", "SCMP_ACT_LOG",         "SCMP_ACT_ERRNO",        "SCMP_ACT_TRAP",
        "SCMP_ACT_KILL",  "SCMP_ACT_KILL_THREAD", "SCMP_ACT_KILL_PROCESS",
    };
    static const uint32_t actions[COUNT_OF(names)] = {
        SCMP_ACT_ALLOW, SCMP_ACT_LOG,         SCMP_ACT_ERRNO(EPERM), SCMP_ACT_TRAP,
        SCMP_ACT_KILL,  SCMP_ACT_KILL_THREAD, SCMP_ACT_KILL_PROCESS,
    };
    const char *text = json_string_member(object, name);
    if (text && (string_equal(text, "SCMP_ACT_NOTIFY") || string_equal(text, "SCMP_ACT_TRACE")))
        return refuse(err, -EINVAL,
                      "%s: %s leaves the decision to another process, which berm does not support; use "
                      "SCMP_ACT_ERRNO or SCMP_ACT_ALLOW",
                      name, text);
    int index = read_word(member(object, name), names, COUNT_OF(names), err);
    if (index < 0)
        return fail_within(err, index, "%s", name);

    const json_t *number = member(object, errno_name);
    json_int_t code = json_integer_value(number);
    if (number && actions[index] != SCMP_ACT_ERRNO(EPERM))
        return refuse(err, -EINVAL, "%s: only SCMP_ACT_ERRNO returns one; remove it", errno_name);
    if (number && (!json_is_integer(number) || code < 0 || code > ERRNO_MAX))
        return refuse(err, -EINVAL, "%s: not an errno; write a whole number from 0 to %d, unquoted",
                      errno_name, ERRNO_MAX);
    *ret_action = number ? SCMP_ACT_ERRNO((uint32_t)code) : actions[index];
    return 0;
}

static int read_condition(json_t *item, void *target, struct error *err)
{
    static const char *const fields[] = {"index", "value", "valueTwo", "op"};
    static const char *const names[] = {
        "SCMP_CMP_NE", "SCMP_CMP_LT", "SCMP_CMP_LE",        "SCMP_CMP_EQ",
        "SCMP_CMP_GE", "SCMP_CMP_GT", "SCMP_CMP_MASKED_EQ",
    };
    static const enum scmp_compare operators[COUNT_OF(names)] = {
        SCMP_CMP_NE, SCMP_CMP_LT, SCMP_CMP_LE, SCMP_CMP_EQ, SCMP_CMP_GE, SCMP_CMP_GT, SCMP_CMP_MASKED_EQ,
    };
    struct syscall_rule *rule = target;
    int r = check_fields(item, fields, COUNT_OF(fields), err);
    if (r < 0)
        return r;
    int op = read_word(member(item, "op"), names, COUNT_OF(names), err);
    if (op < 0)
        return fail_within(err, op, "op");

    const json_t *index = member(item, "index");
    const json_t *value = member(item, "value");
    const json_t *second = member(item, "valueTwo");
    if (!json_is_integer(index) || (uint64_t)json_integer_value(index) >= SYSCALL_ARGUMENT_COUNT)
        return refuse(err, -EINVAL, "index: missing or out of range; write a number from 0 to 5");
    if (!json_is_integer(value) || (second && !json_is_integer(second)))
        return refuse(err, -EINVAL, "value: missing or not a whole number; write it in decimal, unquoted");

    struct scmp_arg_cmp condition = {
        .arg = (unsigned)json_integer_value(index),
        .op = operators[op],
        .datum_a = (uint64_t)json_integer_value(value),
        .datum_b = (uint64_t)json_integer_value(second),
    };
    if (condition.op == SCMP_CMP_MASKED_EQ && (condition.datum_b & ~condition.datum_a))
        return refuse(err, -EINVAL, "valueTwo has bits outside the mask; put the mask in value");
    if (rule->condition_count == SYSCALL_ARGUMENT_COUNT)
        return refuse(err, -EINVAL, "more than %d conditions; split the rule", SYSCALL_ARGUMENT_COUNT);
    rule->conditions[rule->condition_count++] = condition;
    return 0;
}

/* What an `includes` or `excludes` object says of this host and its workloads. */
struct selector {
    bool all_hold;
    bool any_holds;
    bool names_native_arch;
};

static void selector_note(struct selector *selector, bool holds)
{
    selector->all_hold &= holds;
    selector->any_holds |= holds;
}

static int read_capability(json_t *item, void *target, struct error *err)
{
    int index = read_word(item, CAPABILITIES, COUNT_OF(CAPABILITIES), err);
    if (index < 0)
        return index;
    selector_note(target, (size_t)index < HELD_CAPABILITY_COUNT);
    return 0;
}

static int read_arch(json_t *item, void *target, struct error *err)
{
    struct selector *selector = target;
    int index = read_word(item, ARCHES, COUNT_OF(ARCHES), err);
    if (index < 0)
        return index;
    selector->names_native_arch |= string_equal(ARCHES[index], NATIVE_ARCH);
    return 0;
}

static int read_min_kernel(const json_t *value, struct selector *selector, struct error *err)
{
    const char *text = json_is_string(value) ? json_string_value(value) : "";
    size_t major_length = strspn(text, "0123456789");
    uint64_t minor;
    if (major_length == 0 || text[major_length] != '.' ||
        parse_unsigned(text + major_length + 1, UINT16_MAX, &minor) < 0)
        return refuse(err, -EINVAL, "minKernel: not a version; write it like \"4.8\"");
    struct utsname host;
    if (uname(&host) < 0)
        return fail_errno(err, "find the kernel's version");
    selector_note(selector, strverscmp(host.release, text) >= 0);
    return 0;
}

static int read_selector(const json_t *entry, const char *name, struct selector *ret_selector,
                         struct error *err)
{
    static const char *const fields[] = {"caps", "arches", "minKernel"};
    struct selector selector = {.all_hold = true};
    json_t *object = member(entry, name);
    int r = object ? check_fields(object, fields, COUNT_OF(fields), err) : 0;
    if (r >= 0)
        r = read_list(object, "caps", read_capability, &selector, err);
    if (r >= 0)
        r = read_list(object, "arches", read_arch, &selector, err);
    if (r >= 0 && member(object, "minKernel"))
        r = read_min_kernel(member(object, "minKernel"), &selector, err);
    if (r < 0)
        return fail_within(err, r, "%s", name);
    if (json_array_size(member(object, "arches")) > 0)
        selector_note(&selector, selector.names_native_arch);
    *ret_selector = selector;
    return 0;
}

/* One item of `syscalls`, but for its names. */
struct entry {
    struct profile *profile;
    struct syscall_rule rule;
    bool applies;
    bool alternatives; /* the conditions are values of one argument, and any of them matches */
};

static int check_repeated_arguments(struct entry *entry, struct error *err)
{
    unsigned seen = 0;
    bool repeated = false;
    bool all_equalities = true;
    for (unsigned i = 0; i < entry->rule.condition_count; i++) {
        const struct scmp_arg_cmp *condition = &entry->rule.conditions[i];
        repeated |= (seen >> condition->arg) & 1;
        seen |= 1U << condition->arg;
        all_equalities &= condition->op == SCMP_CMP_EQ;
    }
    if (repeated && (!all_equalities || __builtin_popcount(seen) > 1))
        return refuse(err, -EINVAL,
                      "args: two conditions on one index could mean both or either; write separate rules");
    entry->alternatives = repeated;
    return 0;
}

static int read_name(json_t *item, void *target, struct error *err)
{
    const struct entry *entry = target;
    struct profile *profile = entry->profile;
    if (!json_is_string(item))
        return refuse(err, -EINVAL, "not a string; put the call's name in quotes");

    const char *name = json_string_value(item);
    if (!*name || name[strspn(name, ID_ALPHABET "_")])
        return refuse(err, -EINVAL, "%s is not a call's name; use lower-case letters, digits and '_' alone",
                      excerpt_of(name).text);

    struct syscall_rule rule = entry->rule;
    rule.number = syscall_number(name);
    if (entry->applies && rule.number == -ENOENT &&
        syscall_action_is_stricter(rule.action, profile->default_action))
        return refuse(err, -EINVAL,
                      "%s is not a known system call, so it cannot be denied; check its spelling, or deny "
                      "by default",
                      excerpt_of(name).text);
    if (!entry->applies || rule.number < 0)
        return 0;

    if (rule.number > profile->highest_number)
        profile->highest_number = rule.number;
    if (!entry->alternatives)
        return syscall_rules_add(profile->rules, &rule, err);
    int r = 0;
    rule.condition_count = 1;
    for (unsigned i = 0; i < entry->rule.condition_count && r >= 0; i++) {
        rule.conditions[0] = entry->rule.conditions[i];
        r = syscall_rules_add(profile->rules, &rule, err);
    }
    return r;
}

static int read_entry(json_t *item, void *target, struct error *err)
{
    static const char *const fields[] = {"names", "name",     "action",   "errnoRet",
                                         "args",  "includes", "excludes", "comment"};
    struct entry entry = {.profile = target};
    struct selector includes = {0};
    struct selector excludes = {0};
    int r = check_fields(item, fields, COUNT_OF(fields), err);
    if (r >= 0)
        r = read_action(item, "action", "errnoRet", &entry.rule.action, err);
    if (r >= 0)
        r = read_list(item, "args", read_condition, &entry.rule, err);
    if (r >= 0)
        r = check_repeated_arguments(&entry, err);
    if (r >= 0)
        r = read_selector(item, "includes", &includes, err);
    if (r >= 0)
        r = read_selector(item, "excludes", &excludes, err);
    if (r < 0)
        return r;
    entry.applies = includes.all_hold && !excludes.any_holds;

    json_t *name = member(item, "name");
    if (!name == !member(item, "names"))
        return refuse(err, -EINVAL, "needs exactly one of name and names; list the calls under names");
    if (!name)
        return read_list(item, "names", read_name, &entry, err);
    r = read_name(name, &entry, err);
    return r < 0 ? fail_within(err, r, "name") : 0;
}

/* Architectures are only checked: whatever a profile lists, just the native ABI is let through. */
static int check_architecture(json_t *item, void *target, struct error *err)
{
    if (!json_is_string(item) || !after_prefix(json_string_value(item), "SCMP_ARCH_"))
        return refuse(err, -EINVAL, "not an architecture; write a name such as SCMP_ARCH_X86_64");
    return 0;
}

static int check_arch_map_entry(json_t *item, void *target, struct error *err)
{
    static const char *const fields[] = {"architecture", "subArchitectures"};
    int r = check_fields(item, fields, COUNT_OF(fields), err);
    if (r >= 0)
        r = check_architecture(member(item, "architecture"), NULL, err);
    return r < 0 ? r : read_list(item, "subArchitectures", check_architecture, NULL, err);
}

static int compile_profile(json_t *root, struct buffer *program, struct error *err)
{
    static const char *const fields[] = {"defaultAction", "defaultErrnoRet", "architectures", "archMap",
                                         "syscalls"};
    if (json_object_get(root, "listenerPath") || json_object_get(root, "listenerMetadata"))
        return refuse(err, -EINVAL,
                      "berm does not support a seccomp listener; remove listenerPath and listenerMetadata");

    autofree_rules struct syscall_rules rules = {0};
    struct profile profile = {.rules = &rules, .highest_number = -1};
    int r = check_fields(root, fields, COUNT_OF(fields), err);
    if (r >= 0)
        r = read_action(root, "defaultAction", "defaultErrnoRet", &profile.default_action, err);
    if (r >= 0)
        r = read_list(root, "architectures", check_architecture, NULL, err);
    if (r >= 0)
        r = read_list(root, "archMap", check_arch_map_entry, NULL, err);
    if (r >= 0)
        r = read_list(root, "syscalls", read_entry, &profile, err);
    if (r < 0)
        return r;

    /* A call that is newer than the profile must look absent, or libc would not fall back to an older one. */
    bool plain_denial = profile.default_action == SCMP_ACT_ERRNO(EPERM);
    for (int number = 0; number < SYSCALL_NUMBER_COUNT; number++)
        rules.unmatched[number] =
            plain_denial && number > profile.highest_number ? SCMP_ACT_ERRNO(ENOSYS) : profile.default_action;
    return syscall_rules_compile(&rules, program, err);
}

int syscall_filter_from_oci(const char *file_name, const void *text, size_t size, struct buffer *program,
                            struct error *err)
{
    static const char byte_order_mark[] = "\ufeff";
    if (size > POLICY_FILE_SIZE_MAX)
        return refuse(err, -EFBIG, "%s: larger than %d KiB; shorten it", file_name,
                      POLICY_FILE_SIZE_MAX / 1024);
    size_t mark_size = sizeof(byte_order_mark) - 1;
    size_t skipped = size >= mark_size && memcmp(text, byte_order_mark, mark_size) == 0 ? mark_size : 0;

    json_error_t problem;
    autojson json_t *root = json_loadb(size > 0 ? (const char *)text + skipped : "", size - skipped,
                                       JSON_REJECT_DUPLICATES, &problem);
    if (!root) {
        autofree_buffer struct buffer cause = {0};
        append_printable(&cause, problem.text);
        bool overflow = json_error_code(&problem) == json_error_numeric_overflow;
        return refuse(err, -EINVAL, "%s:%d: %s; %s", file_name, problem.line, buffer_string(&cause),
                      overflow ? "write a value of 2^63 or more as its negative two's complement"
                               : "write UTF-8 JSON, without comments, repeated fields or trailing commas");
    }
    int r = compile_profile(root, program, err);
    return r < 0 ? fail_within(err, r, "%s", file_name) : 0;
}
