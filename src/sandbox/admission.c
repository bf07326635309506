#include "sandbox/admission.h"

#include <sys/statvfs.h>

#include "base/clock.h"
#include "base/random.h"
#include "policy/narrowing.h"
#include "policy/units.h"
#include "sandbox/image.h"
#include "sandbox/variables.h"

#define DEFAULT_IMAGE "base"

void admitted_free(struct admitted *admitted)
{
    sandbox_record_free(&admitted->record);
    buffer_free(&admitted->setup);
}

static int read_reserved_key(struct sandbox_request *request, const char *name, const char *value,
                             struct error *err)
{
    int r = 0;
    if (string_equal(name, "berm.tier"))
        request->tier = value;
    else if (string_equal(name, "berm.cpus"))
        r = cpus_parse(value, &request->millicpus, err);
    else if (string_equal(name, "berm.memory"))
        r = size_parse(value, &request->memory_bytes, err);
    else if (string_equal(name, "berm.parent") || string_equal(name, "berm.lease") ||
             string_equal(name, "berm.budget_usd"))
        return refuse(err, -ENOSYS, "metadata %s needs budgets and swarms, which this version of berm lacks",
                      name);
    else
        return refuse(err, -EINVAL,
                      "metadata %.100s is unknown; berm.tier, berm.cpus and berm.memory are known", name);

    /* Zero would read as "not asked for", and so give the most. */
    if (r == 0 && ((string_equal(name, "berm.cpus") && !request->millicpus) ||
                   (string_equal(name, "berm.memory") && !request->memory_bytes)))
        r = refuse(err, -EINVAL, "it must be more than zero");
    return r < 0 ? fail_within(err, -EINVAL, "metadata %s", name) : 0;
}

static int read_metadata(struct sandbox_request *request, struct sandbox_record *record, struct error *err)
{
    bool absent = !request->metadata || json_is_null(request->metadata);
    record->metadata = absent ? json_object() : json_incref(request->metadata);
    if (!json_is_object(record->metadata))
        return refuse(err, -EINVAL, "metadata must be an object of strings");

    size_t size = 0;
    const char *name;
    json_t *value;
    json_object_foreach (record->metadata, name, value) {
        if (!json_is_string(value))
            return refuse(err, -EINVAL, "metadata '%.100s' must be a string", name);
        size += strlen(name) + json_string_length(value);
        if (size > METADATA_SIZE_MAX)
            return refuse(err, -E2BIG, "the metadata is larger than the limit of %d bytes",
                          METADATA_SIZE_MAX);
        int r =
            after_prefix(name, "berm.") ? read_reserved_key(request, name, json_string_value(value), err) : 0;
        if (r < 0)
            return r;
    }
    return 0;
}

static int deny(struct reason *refusal, struct reason reason, int code, struct error *err)
{
    *refusal = reason;
    return refuse(err, code, "%s", reason.message);
}

static int narrow_limits(const struct sandbox_request *request, struct sandbox_record *record,
                         struct reason *refusal, struct error *err)
{
    struct limits *limits = &record->limits;
    if (request->millicpus > limits->millicpus)
        return deny(refusal,
                    reason_policy_refuses(record->policy, "limits.cpus", cpus_format(limits->millicpus).text,
                                          "%s CPUs are more than the limit of %s",
                                          cpus_format(request->millicpus).text,
                                          cpus_format(limits->millicpus).text),
                    -EPERM, err);
    if (request->memory_bytes > limits->memory_bytes)
        return deny(refusal,
                    reason_policy_refuses(
                        record->policy, "limits.memory", size_format(limits->memory_bytes).text,
                        "%s of memory is more than the limit of %s", size_format(request->memory_bytes).text,
                        size_format(limits->memory_bytes).text),
                    -EPERM, err);

    if (request->millicpus && request->millicpus < limits->millicpus) {
        limits->millicpus = request->millicpus;
        record->narrowed |= NARROWED_CPUS;
    }
    if (request->memory_bytes && request->memory_bytes < limits->memory_bytes) {
        limits->memory_bytes = request->memory_bytes;
        record->narrowed |= NARROWED_MEMORY;
    }
    if (limits->millicpus < LIMITS_MIN.millicpus || limits->memory_bytes < LIMITS_MIN.memory_bytes)
        return refuse(err, -EINVAL, "a sandbox needs at least %s CPUs and %s of memory",
                      cpus_format(LIMITS_MIN.millicpus).text, size_format(LIMITS_MIN.memory_bytes).text);
    return 0;
}

static int apply_policy(const struct sandbox_request *request, const struct policy *policy,
                        struct sandbox_record *record, struct reason *refusal, struct error *err)
{
    record->tier = policy->isolation;
    if (request->tier && isolation_parse(request->tier, &record->tier) < 0)
        return refuse(err, -EINVAL, "'%.100s' is not a tier; use container, gvisor or microvm",
                      request->tier);
    if (record->tier < policy->isolation)
        return deny(refusal,
                    reason_policy_refuses(record->policy, "isolation", isolation_name(policy->isolation),
                                          "the %s tier is weaker than %s", request->tier,
                                          isolation_name(policy->isolation)),
                    -EPERM, err);

    const char *image = request->image ? request->image : DEFAULT_IMAGE;
    if (!policy_allows_image(policy, image))
        return deny(
            refusal,
            reason_policy_refuses(record->policy, "images", "", "the image '%.100s' is not listed", image),
            -EPERM, err);
    copy_string(record->image, sizeof(record->image), image);

    record->limits = policy->limits;
    record->timeout_ms = request->timeout_ms ? request->timeout_ms : (int64_t)policy->limits.lifetime_ms;
    return narrow_limits(request, record, refusal, err);
}

int admit_network(const json_t *network, const char *policy, const struct egress *egress,
                  struct reason *refusal, struct error *err)
{
    autofree_narrowing struct narrowing narrowing = {0};
    int r = narrowing_parse(network, &narrowing, err);
    if (r == 0 && (r = narrowing_check(&narrowing, egress, err)) == -EPERM)
        return deny(refusal, reason_policy_refuses(policy, "egress", "", "%s", err->message), r, err);
    return r;
}

/* Disks are sparse, so a host that is nearly full would fail sandboxes in the middle of their work instead.
 */
static int check_host_room(const struct registry *registry, struct reason *refusal, struct error *err)
{
    struct statvfs disk;
    if (fstatvfs(registry->keepers.state_directory, &disk) < 0)
        return refuse(err, -EIO, "measure the state directory's disk: %s", strerror(errno));
    struct quantity floor = size_format(registry->settings.min_free_disk_bytes);
    if ((uint64_t)disk.f_bavail * disk.f_frsize < registry->settings.min_free_disk_bytes)
        return deny(refusal,
                    reason_make("host_full", "min_free_disk", floor.text,
                                "refused: the host has less than %s of disk free (berm.yaml, min_free_disk)",
                                floor.text),
                    -EDQUOT, err);
    if (registry->count >= SANDBOXES_MAX)
        return deny(
            refusal,
            reason_make("host_full", "", "", "refused: the host already runs %d sandboxes", SANDBOXES_MAX),
            -EAGAIN, err);
    return 0;
}

static json_t *list_placeholders(const struct egress *egress)
{
    autojson json_t *variables = json_object();
    for (size_t i = 0; i < egress->count; i++) {
        for (size_t j = 0; j < egress->rules[i].secret_count; j++) {
            const struct secret_binding *secret = &egress->rules[i].secrets[j];
            if (secret->variable[0] &&
                json_object_set_new(variables, secret->variable,
                                    json_sprintf(PLACEHOLDER_PREFIX "%s", secret->name)) < 0)
                return NULL;
        }
    }
    return move_pointer(variables);
}

static int compose_setup(const struct sandbox_request *request, const struct image *image,
                         const struct policy *policy, struct admitted *admitted, struct error *err)
{
    const struct sandbox_record *record = &admitted->record;
    autojson json_t *identity = json_pack("{ss ss ss}", "E2B_SANDBOX", "true", "E2B_SANDBOX_ID", record->id,
                                          "E2B_TEMPLATE_ID", record->image);
    autofree_buffer struct buffer variables = {0};
    autojson json_t *placeholders = list_placeholders(&policy->egress);
    int r = identity && placeholders ? variables_append(&variables, image->variables, err)
                                     : fail(err, -ENOMEM, "list the variables");
    if (r < 0 || (r = variables_append(&variables, identity, err)) < 0 ||
        (r = variables_append(&variables, placeholders, err)) < 0 ||
        (r = variables_append(&variables, request->variables, err)) < 0)
        return r;
    if (variables.length > SANDBOX_VARIABLES_SIZE_MAX)
        return refuse(err, -E2BIG, "the variables take more than the limit of %d bytes",
                      SANDBOX_VARIABLES_SIZE_MAX);
    const char *workdir = request->workdir ? request->workdir : image->workdir;
    if (strlen(workdir) >= PATH_MAX)
        return refuse(err, -EINVAL, "the workdir is longer than %d bytes", PATH_MAX - 1);

    put_string(&admitted->setup, record->id);
    put_string(&admitted->setup, image->user);
    put_string(&admitted->setup, workdir);
    put_u8(&admitted->setup, policy->root);
    put_bytes(&admitted->setup, variables.data, variables.length);
    return 0;
}

static void compose_launch(const struct policy *policy, struct admitted *admitted)
{
    const struct sandbox_record *record = &admitted->record;
    struct launcher_request *launch = &admitted->launch;
    launch->type = LAUNCHER_START;
    launch->isolation = record->tier;
    launch->syscalls = policy->syscalls;
    launch->allow_root = policy->root;
    launch->millicpus = record->limits.millicpus;
    launch->processes = record->limits.processes;
    launch->memory_bytes = record->limits.memory_bytes;
    launch->disk_bytes = record->limits.disk_bytes;
    launch->lifetime_ms = record->limits.lifetime_ms;
    copy_string(launch->id, sizeof(launch->id), record->id);
    copy_string(launch->image_digest, sizeof(launch->image_digest), record->image_digest);
    copy_string(launch->policy, sizeof(launch->policy), record->policy);
}

int admit(struct registry *registry, struct sandbox_request request, struct admitted *admitted,
          struct reason *refusal, struct error *err)
{
    struct sandbox_record *record = &admitted->record;
    random_string(record->id, SANDBOX_ID_LENGTH, ID_ALPHABET);
    copy_string(record->key, sizeof(record->key), request.actor.key);
    copy_string(record->policy, sizeof(record->policy), request.policy);
    copy_string(record->request_digest, sizeof(record->request_digest), request.digest.hex);
    record->attached = request.attached;
    record->created_ms = clock_wall_ms();

    record->network = json_incref(request.network);

    const struct cached_policy *cached;
    autofree_image struct image image = {0};
    int r = read_metadata(&request, record, err);
    if (r < 0 || (r = policies_get(&registry->policies, request.policy, &cached, err)) < 0 ||
        (r = apply_policy(&request, &cached->policy, record, refusal, err)) < 0 ||
        (r = admit_network(request.network, request.policy, &cached->policy.egress, refusal, err)) < 0 ||
        (r = image_load(registry->keepers.state_directory, record->image, &image, err)) < 0 ||
        (r = compose_setup(&request, &image, &cached->policy, admitted, err)) < 0)
        return r;
    copy_string(record->image_digest, sizeof(record->image_digest), image.digest);
    admitted->policy_digest = digest_of(cached->text.data, cached->text.length);
    compose_launch(&cached->policy, admitted);
    return check_host_room(registry, refusal, err);
}
