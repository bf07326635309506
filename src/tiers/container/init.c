#include "tiers/container/init.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/keyctl.h>
#include <linux/seccomp.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/unix_socket.h"
#include "tiers/container/agent_filter.h"
#include "tiers/container/facts.h"
#include "tiers/id_range.h"

#define BIT(capability) (UINT64_C(1) << (capability))

/* Guest root's, in its own user namespace. The agent keeps CAP_SYS_ADMIN from the workload. */
static const uint64_t CAPABILITIES = BIT(CAP_CHOWN) | BIT(CAP_DAC_OVERRIDE) | BIT(CAP_FOWNER) |
                                     BIT(CAP_FSETID) | BIT(CAP_KILL) | BIT(CAP_SETGID) | BIT(CAP_SETUID) |
                                     BIT(CAP_SETPCAP) | BIT(CAP_NET_BIND_SERVICE) | BIT(CAP_SYS_CHROOT) |
                                     BIT(CAP_AUDIT_WRITE) | BIT(CAP_SETFCAP) | BIT(CAP_SYS_ADMIN);

enum {
    OPEN_FILES_MAX = 65536,
    HANDED_OVER_MAX = CONTROLLER_COUNT + 1,
};

/* The descriptors that the agent inherits, and the command line that names them. None may be a directory
 * outside the new root, from which ".." would lead to the host's files. */
struct handover {
    int fds[HANDED_OVER_MAX];
    char numbers[HANDED_OVER_MAX][12];
    const char *argv[2 * HANDED_OVER_MAX + 2];
    size_t count;
};

static int hand_over(struct handover *handover, const char *option, int fd, struct error *err)
{
    if (fd < 0)
        return fail_errno(err, "open the agent's %s", option);
    size_t i = handover->count++;
    handover->fds[i] = fd;
    format_string(handover->numbers[i], sizeof(handover->numbers[i]), "%d", fd);
    handover->argv[2 * i + 1] = option;
    handover->argv[2 * i + 2] = handover->numbers[i];
    return 0;
}

/* A thread that moves itself through `tasks` is spared the global lock that `cgroup.procs` takes. */
static int join_v1_cgroups(const struct cgroup *cgroup, struct handover *handover, struct error *err)
{
    for (enum controller i = 0; i < CONTROLLER_COUNT; i++) {
        int r = cgroup_is_distinct(cgroup, i) ? write_setting_at(cgroup->directories[i], "tasks", "0") : 0;
        if (r < 0)
            return fail(err, r, "join the sandbox's %s cgroup", CONTROLLER_NAMES[i]);
        if (cgroup_has_work(cgroup, i) &&
            (r = hand_over(handover, "--tasks",
                           openat(cgroup->directories[i], "work/tasks", O_WRONLY | O_CLOEXEC), err)) < 0)
            return r;
    }
    return 0;
}

static int send_to_keeper(const struct init_plan *plan, int fd, struct error *err)
{
    int r = fd < 0 ? negative_errno() : send_with_fd(plan->keeper, "", 1, fd);
    return r < 0 ? fail(err, r, "pass a descriptor to the keeper") : 0;
}

/* Made before the user namespace is joined, so that it belongs to the host and guest root cannot alter it. */
static int create_network(const struct init_plan *plan, struct error *err)
{
    if (unshare(CLONE_NEWNET) < 0)
        return fail_errno(err, "create a network namespace");
    return send_to_keeper(plan, open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC), err);
}

/* The pair is made in the sandbox's network namespace, where a checkpoint can account for it. */
static int create_stream(const struct init_plan *plan, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0 || dup2(ends[0], STDIN_FILENO) < 0)
        return fail_errno(err, "create the agent's stream");
    return send_to_keeper(plan, ends[1], err);
}

static int receive_mount(const struct init_plan *plan, int *ret_mount, struct error *err)
{
    char byte;
    return receive_with_fd(plan->keeper, &byte, 1, ret_mount) == 1
               ? 0
               : fail(err, -EPIPE, "receive a mount from the keeper");
}

static int build_root(const struct init_plan *plan, struct error *err)
{
    autoclose int facts = -1;
    autoclose int disk = -1;
    int r = send_to_keeper(plan, open("/proc/self/ns/mnt", O_RDONLY | O_CLOEXEC), err);
    if (r < 0 || (r = receive_mount(plan, &facts, err)) < 0 || (r = root_prepare(plan, facts, err)) < 0 ||
        (r = receive_mount(plan, &disk, err)) < 0)
        return r;
    return root_enter(plan, disk, err);
}

/* One byte is too little for a core file and, unlike zero, also stops the kernel from piping a crash to a
 * program of the host's. */
static int keep_crash_handler_away(struct error *err)
{
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1}) == 0)
        return 0;
    autofree_buffer struct buffer pattern = {0};
    if (read_file_at(AT_FDCWD, "/proc/sys/kernel/core_pattern", 4096, &pattern) == 0 &&
        buffer_string(&pattern)[0] != '|')
        return 0;
    return refuse(
        err, -EPERM,
        "a crash would start the host's crash handler; start berm with a hard limit on core files above 0");
}

static int set_resource_limits(const struct init_plan *plan, struct error *err)
{
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return fail_errno(err, "read resource limits");
    files.rlim_cur = files.rlim_max = MIN(files.rlim_max, OPEN_FILES_MAX);
    const struct rlimit none = {0};
    if (setrlimit(RLIMIT_NOFILE, &files) < 0 || setrlimit(RLIMIT_RTPRIO, &none) < 0 ||
        setrlimit(RLIMIT_NICE, &none) < 0 || sched_setaffinity(0, sizeof(*plan->cpus), plan->cpus) < 0)
        return fail_errno(err, "set resource limits");
    return keep_crash_handler_away(err);
}

static int leave_host(const struct init_plan *plan, struct error *err)
{
    if (setgroups(0, NULL) < 0 || setns(plan->user_namespace, CLONE_NEWUSER) < 0 || setresgid(0, 0, 0) < 0 ||
        setresuid(0, 0, 0) < 0)
        return fail_errno(err, "enter the user namespace");
    if (unshare(CLONE_NEWIPC | CLONE_NEWUTS) < 0 ||
        (plan->cgroup_namespace >= 0 ? setns(plan->cgroup_namespace, CLONE_NEWCGROUP)
                                     : unshare(CLONE_NEWCGROUP)) < 0)
        return fail_errno(err, "create the sandbox's namespaces");
    if (setsid() < 0 || (syscall(SYS_keyctl, KEYCTL_JOIN_SESSION_KEYRING, NULL) < 0 && errno != ENOSYS))
        return fail_errno(err, "leave the host's session and keyring");

    for (int capability = 0; prctl(PR_CAPBSET_READ, capability, 0, 0, 0) >= 0; capability++)
        if ((capability >= 64 || !(CAPABILITIES & BIT(capability))) &&
            prctl(PR_CAPBSET_DROP, capability, 0, 0, 0) < 0)
            return fail_errno(err, "drop capability %d", capability);
    return 0;
}

static int hand_over_filter(const struct init_plan *plan, struct handover *handover, struct error *err)
{
    /* Sized to hold the longest program, as nobody reads until after exec. */
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(err, "pass on the system call filter");
    autoclose int writer = ends[1];
    int r = write_all(writer, plan->filter->data, plan->filter->length);
    return r < 0 ? fail(err, r, "pass on the system call filter")
                 : hand_over(handover, "--filter", ends[0], err);
}

static int exec_agent(const struct init_plan *plan, struct handover *handover, struct error *err)
{
    int null = open("/dev/null", O_WRONLY | O_CLOEXEC);
    if (null < 0 || dup2(null, STDOUT_FILENO) < 0 || dup2(plan->diagnostics, STDERR_FILENO) < 0 ||
        close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return fail_errno(err, "set up the agent's descriptors");
    for (size_t i = 0; i < handover->count; i++)
        if (fcntl(handover->fds[i], F_SETFD, 0) < 0)
            return fail_errno(err, "set up the agent's descriptors");

    autofree_buffer struct buffer filter = {0};
    agent_filter_compose(plan->filter, plan->spec->syscalls != SYSCALLS_CUSTOM, &filter);
    if (filter.failed)
        return fail(err, -ENOMEM, "compose the agent's system call filter");
    struct sock_fprog program = {.len = (unsigned short)(filter.length / sizeof(struct sock_filter)),
                                 .filter = (struct sock_filter *)filter.data};
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) < 0)
        return fail_errno(err, "install the agent's system call filter");

    char *const no_variables[] = {NULL};
    (void)execve("/sys/" FACTS_AGENT, (char *const *)handover->argv, no_variables);
    return fail_errno(err, "run the agent");
}

static int become_agent(const struct init_plan *plan, struct error *err)
{
    struct handover handover = {.argv = {"berm-agent"}};
    bool unified = plan->cgroup->host->unified;
    int r = unified ? 0 : join_v1_cgroups(plan->cgroup, &handover, err);
    if (r < 0 || (r = create_network(plan, err)) < 0 || (r = create_stream(plan, err)) < 0 ||
        (r = hand_over_filter(plan, &handover, err)) < 0 || (r = build_root(plan, err)) < 0)
        return r;
    if (unified)
        r = hand_over(&handover, "--cgroup", open(CGROUP_MOUNT "/work", O_RDONLY | O_DIRECTORY | O_CLOEXEC),
                      err);
    if (r < 0 || (r = set_resource_limits(plan, err)) < 0 || (r = leave_host(plan, err)) < 0)
        return r;
    return exec_agent(plan, &handover, err);
}

void init_run(const struct init_plan *plan)
{
    struct init_failure failure = {0};
    failure.code = become_agent(plan, &failure.error);
    (void)send(plan->keeper, &failure, sizeof(failure), MSG_NOSIGNAL);
    _exit(1);
}
