#include "policy/policy.h"

#include <strings.h>

#include "policy/egress_fields.h"
#include "policy/letters.h"
#include "policy/mistake.h"
#include "policy/schema.h"

const struct limits LIMITS_MIN = {
    .millicpus = 50,
    .processes = 8,
    .memory_bytes = 32ULL << 20,
    .disk_bytes = 16ULL << 20,
    .lifetime_ms = 1000,
};

const struct limits LIMITS_MAX = {
    .millicpus = 1024 * 1000,
    .processes = 65536,
    .memory_bytes = 4ULL << 40,
    .disk_bytes = 4ULL << 40,
    .lifetime_ms = 365ULL * 24 * 3600 * 1000,
};

static const struct policy DEFAULT_POLICY = {
    .isolation = ISOLATION_CONTAINER,
    .images = {"base", "code-interpreter-v1"},
    .image_count = 2,
    .root = true,
    .syscalls = SYSCALLS_DEFAULT,
    .limits.millicpus = 2000,
    .limits.processes = 512,
    .limits.memory_bytes = 2ULL << 30,
    .limits.disk_bytes = 4ULL << 30,
    .limits.lifetime_ms = 3600ULL * 1000,
};

static const char *const ISOLATION_NAMES[ISOLATION_COUNT] = {
    [ISOLATION_CONTAINER] = "container",
    [ISOLATION_GVISOR] = "gvisor",
    [ISOLATION_MICROVM] = "microvm",
};

void policy_free(struct policy *policy)
{
    egress_free(&policy->egress);
    memset(policy, 0, sizeof(*policy));
}

const char *isolation_name(enum isolation isolation)
{
    return (size_t)isolation < ISOLATION_COUNT ? ISOLATION_NAMES[isolation] : "unknown";
}

int isolation_parse(const char *name, enum isolation *ret_isolation)
{
    for (size_t i = 0; i < ISOLATION_COUNT; i++) {
        if (strcasecmp(name, ISOLATION_NAMES[i]) == 0) {
            *ret_isolation = (enum isolation)i;
            return 0;
        }
    }
    return -EINVAL;
}

bool policy_allows_image(const struct policy *policy, const char *image)
{
    for (size_t i = 0; i < policy->image_count; i++)
        if (string_equal(policy->images[i], image))
            return true;
    return false;
}

static int read_isolation(const struct value *value, void *target)
{
    struct policy *policy = target;
    size_t index;
    int r = value_choice(value, ISOLATION_NAMES, ISOLATION_COUNT, &index);
    if (r < 0)
        return r;
    if (index != ISOLATION_CONTAINER)
        return refuse_value(value,
                            "%s is not available in this version of berm; use container if a shared kernel "
                            "is enough for this workload",
                            ISOLATION_NAMES[index]);
    policy->isolation = (enum isolation)index;
    return 0;
}

static int read_image(const struct value *value, void *target)
{
    struct policy *policy = target;
    if (value->node->kind != NODE_SCALAR)
        return refuse_value(value, "an item is not a name; write a list of names, such as [base]");

    const char *text = value->node->text;
    char name[NAME_SIZE];
    bool fits = copy_string(name, sizeof(name), text);
    lower_case(name);
    if (!fits || !is_valid_name(name))
        return refuse_value(value, "%s is not an image name; %s", excerpt_of(text).text,
                            strpbrk(text, " ;") ? "separate names with commas" : "use " NAME_RULE);

    if (policy_allows_image(policy, name))
        return 0;
    if (policy->image_count == POLICY_IMAGES_MAX)
        return refuse_value(value, "more than %d images; split the policy", POLICY_IMAGES_MAX);
    copy_string(policy->images[policy->image_count++], NAME_SIZE, name);
    return 0;
}

static int read_images(const struct value *value, void *target)
{
    struct policy *policy = target;
    memset(policy->images, 0, sizeof(policy->images));
    policy->image_count = 0;
    return value_list(value, read_image, policy);
}

static int read_root(const struct value *value, void *target)
{
    struct policy *policy = target;
    return value_boolean(value, &policy->root);
}

static int read_syscalls(const struct value *value, void *target)
{
    static const char *const profiles[] = {[SYSCALLS_DEFAULT] = "default", [SYSCALLS_STRICT] = "strict"};
    struct policy *policy = target;
    const char *text;
    int r = value_text(value, &text);
    if (r < 0)
        return r;

    /* A bare word is never a path, or a misspelt profile would pass for one. */
    if (!strpbrk(text, "/.")) {
        size_t index;
        if (value_choice(value, profiles, COUNT_OF(profiles), &index) < 0)
            return refuse(value->err, -EINVAL, "%s (or give a path, such as ./profile.json)",
                          value->err->message);
        policy->syscalls = (enum syscall_profile)index;
        return 0;
    }

    if (has_control_character(text))
        return refuse_value(value, "%s has a control character; remove it", excerpt_of(text).text);
    if (!copy_string(policy->syscalls_path, sizeof(policy->syscalls_path), text))
        return refuse_value(value, "the path is too long; keep it under %d bytes", PATH_MAX);
    policy->syscalls = SYSCALLS_CUSTOM;
    return 0;
}

static struct limits *limits_of(void *policy)
{
    return &((struct policy *)policy)->limits;
}

static int read_cpus(const struct value *value, void *target)
{
    return value_cpus(value, LIMITS_MIN.millicpus, LIMITS_MAX.millicpus, &limits_of(target)->millicpus);
}

static int read_memory(const struct value *value, void *target)
{
    return value_size(value, LIMITS_MIN.memory_bytes, LIMITS_MAX.memory_bytes,
                      &limits_of(target)->memory_bytes);
}

static int read_disk(const struct value *value, void *target)
{
    return value_size(value, LIMITS_MIN.disk_bytes, LIMITS_MAX.disk_bytes, &limits_of(target)->disk_bytes);
}

static int read_processes(const struct value *value, void *target)
{
    return value_count(value, LIMITS_MIN.processes, LIMITS_MAX.processes, &limits_of(target)->processes);
}

static int read_lifetime(const struct value *value, void *target)
{
    return value_duration(value, LIMITS_MIN.lifetime_ms, LIMITS_MAX.lifetime_ms,
                          &limits_of(target)->lifetime_ms);
}

static int read_egress(const struct value *value, void *target)
{
    struct policy *policy = target;
    return value_egress(value, &policy->egress);
}

static const struct field LIMIT_FIELDS[] = {
    {.name = "cpus", .read = read_cpus},
    {.name = "memory", .read = read_memory},
    {.name = "disk", .read = read_disk},
    {.name = "processes", .read = read_processes},
    {.name = "lifetime", .read = read_lifetime},
    {.name = "idle"},
    {.name = "paused_for"},
    {0},
};

static const struct field POLICY_FIELDS[] = {
    {.name = "version", .read = value_version},
    {.name = "isolation", .read = read_isolation},
    {.name = "images", .read = read_images},
    {.name = "root", .read = read_root},
    {.name = "syscalls", .read = read_syscalls},
    {.name = "limits", .fields = LIMIT_FIELDS},
    {.name = "egress", .read = read_egress, .fields = EGRESS_RULE_FIELDS},
    {.name = "memory_snapshots"},
    {.name = "budget"},
    {.name = "previews"},
    {.name = "build"},
    {.name = "volumes"},
    {0},
};

int policy_parse(const char *file_name, const void *text, size_t size, struct policy *ret_policy,
                 struct error *err)
{
    struct policy policy = DEFAULT_POLICY;
    int r = schema_read(file_name, text, size, POLICY_FIELDS, &policy, err);
    if (r < 0) {
        policy_free(&policy);
        return r;
    }
    *ret_policy = policy;
    return 0;
}
