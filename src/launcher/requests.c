#include "launcher/requests.h"

#include <fcntl.h>
#include <sched.h>

#include "base/file.h"
#include "base/log.h"
#include "base/random.h"
#include "base/unix_socket.h"
#include "launcher/keeper.h"
#include "launcher/sandbox_directory.h"

enum {
    /* A keeper's link closes a moment before its lock does. */
    DYING_KEEPER_MS = 5000
};

#define IS_TERMINATED(field) (memchr(field, 0, sizeof(field)) != NULL)
#define IS_WITHIN_LIMITS(limits, field) \
    ((limits).field >= LIMITS_MIN.field && (limits).field <= LIMITS_MAX.field)

int spec_from_request(const struct launcher_request *request, struct sandbox_spec *ret_spec,
                      struct error *err)
{
    if (!IS_TERMINATED(request->id) || !is_sandbox_id(request->id) || !IS_TERMINATED(request->image_digest) ||
        !is_digest(request->image_digest) || !IS_TERMINATED(request->policy) ||
        !is_valid_name(request->policy))
        return refuse(err, -EINVAL, "the launcher was sent a malformed id, digest or policy name");

    struct sandbox_spec spec = {
        .syscalls = (enum syscall_profile)request->syscalls,
        .allow_root = request->allow_root,
        .limits = {.millicpus = request->millicpus,
                   .processes = request->processes,
                   .memory_bytes = request->memory_bytes,
                   .disk_bytes = request->disk_bytes,
                   .lifetime_ms = request->lifetime_ms},
        .directory = -1,
    };
    if (request->isolation >= ISOLATION_COUNT || request->syscalls > SYSCALLS_CUSTOM ||
        request->allow_root > 1 || !IS_WITHIN_LIMITS(spec.limits, millicpus) ||
        !IS_WITHIN_LIMITS(spec.limits, processes) || !IS_WITHIN_LIMITS(spec.limits, memory_bytes) ||
        !IS_WITHIN_LIMITS(spec.limits, disk_bytes) || !IS_WITHIN_LIMITS(spec.limits, lifetime_ms))
        return refuse(err, -EINVAL, "the launcher was sent a number out of range");

    copy_string(spec.id, sizeof(spec.id), request->id);
    copy_string(spec.image_digest, sizeof(spec.image_digest), request->image_digest);
    copy_string(spec.policy, sizeof(spec.policy), request->policy);
    *ret_spec = spec;
    return 0;
}

static pid_t fork_as_process_one(struct error *err)
{
    autoclose int own_namespace = open("/proc/self/ns/pid", O_RDONLY | O_CLOEXEC);
    if (own_namespace < 0 || unshare(CLONE_NEWPID) < 0)
        return fail_errno(err, "create the keeper's pid namespace");
    pid_t pid = fork();
    if (pid < 0)
        pid = fail_errno(err, "start a keeper");
    /* Otherwise the next child, the server perhaps, would be born in this keeper's namespace. */
    if (pid != 0 && setns(own_namespace, CLONE_NEWPID) < 0)
        abort();
    return pid;
}

static uint32_t next_serial(void)
{
    static uint32_t serial;
    if (serial == 0)
        random_bytes(&serial, sizeof(serial));
    return serial++;
}

static int start_keeper(const struct state *state, const struct tier_host *host,
                        const struct launcher_request *request, int link, struct error *err)
{
    struct sandbox_spec spec;
    int r = spec_from_request(request, &spec, err);
    if (r < 0)
        return r;
    const struct tier *tier = tier_find((enum isolation)request->isolation);
    if (!tier)
        return refuse(err, -ENOSYS, "this version of berm has no %s tier",
                      isolation_name((enum isolation)request->isolation));
    r = tier->prepare(&spec, err);
    if (r < 0)
        return r;

    autoclose int directory = spec.directory = sandbox_directory_create(state, spec.id, err);
    if (directory < 0)
        return directory;
    spec.serial = next_serial();
    pid_t pid = fork_as_process_one(err);
    if (pid == 0)
        keeper_run(state, host, tier, &spec, link);
    return pid < 0 ? pid : 0;
}

/* In a child, as it may have to wait for processes to die. */
static void start_sweep(const struct state *state, const struct launcher_request *request)
{
    if (!IS_TERMINATED(request->id) || !is_sandbox_id(request->id) ||
        faccessat(state->sandboxes, request->id, F_OK, 0) < 0)
        return;
    pid_t pid = fork();
    if (pid < 0)
        log_line("sandbox %s: start a sweep: %s", request->id, strerror(errno));
    if (pid != 0)
        return;
    if (close_other_fds(&state->sandboxes, 1) == 0)
        sandbox_directory_sweep(state, request->id, DYING_KEEPER_MS);
    _exit(0);
}

int handle_request(const struct state *state, const struct tier_host *host, int socket)
{
    struct launcher_request request;
    autoclose int link = -1;
    ssize_t size = receive_with_fd(socket, &request, sizeof(request), &link);
    if (size == 0 || size == -ECONNRESET)
        return -EPIPE;
    if (size != sizeof(request))
        return 0;

    struct error err;
    int r;
    switch (request.type) {
    case LAUNCHER_START:
        if (link >= 0 && (r = start_keeper(state, host, &request, link, &err)) < 0)
            keeper_report_failure(link, r, &err);
        return LAUNCHER_START;
    case LAUNCHER_SWEEP:
        start_sweep(state, &request);
        return LAUNCHER_SWEEP;
    case LAUNCHER_SERVER_READY:
        return LAUNCHER_SERVER_READY;
    default:
        return 0;
    }
}
