#include "guest/workload.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/sched.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "guest/account.h"
#include "wire/agent_protocol.h"

#define V1_PIDS_DIRECTORY "/sys/fs/cgroup/pids/work/"

static struct buffer filter;
static int cgroup_directory = -1;
static int task_files[8];
static size_t task_file_count;

static int take_filter(int fd, struct error *err)
{
    int r = read_all(fd, BPF_MAXINSNS * sizeof(struct sock_filter), &filter);
    close_fd(&fd);
    if (r < 0 || filter.length == 0)
        return fail(err, r < 0 ? r : -ENODATA, "read the system call filter");
    /* The agent has this capability to install filters without no_new_privs, which would break sudo. That the
     * workload can never gain it also keeps guest root from tracing the agent. */
    if (prctl(PR_CAPBSET_DROP, CAP_SYS_ADMIN, 0, 0, 0) < 0)
        return fail_errno(err, "withhold CAP_SYS_ADMIN from the workload");
    return 0;
}

int workload_configure(int argc, char **argv, struct error *err)
{
    for (int i = 1; i < argc; i += 2) {
        uint64_t number;
        if (i + 1 == argc || parse_unsigned(argv[i + 1], INT_MAX, &number) < 0 ||
            fcntl((int)number, F_SETFD, FD_CLOEXEC) < 0)
            return refuse(err, -EINVAL, "%s needs an open descriptor", argv[i]);

        int r = 0;
        if (string_equal(argv[i], "--filter"))
            r = take_filter((int)number, err);
        else if (string_equal(argv[i], "--cgroup"))
            cgroup_directory = (int)number;
        else if (string_equal(argv[i], "--tasks") && task_file_count < COUNT_OF(task_files))
            task_files[task_file_count++] = (int)number;
        else
            r = refuse(err, -EINVAL, "unknown option %s", argv[i]);
        if (r < 0)
            return r;
    }
    return 0;
}

/* Being born in a cgroup v2 takes microseconds, while moving into one waits for an RCU grace period. The C
 * library cannot do that without copying the caller's memory, which is spared where there is no need. */
pid_t workload_spawn(void (*become_command)(void *context), void *context)
{
    struct clone_args arguments = {.flags = CLONE_VFORK | CLONE_INTO_CGROUP,
                                   .exit_signal = SIGCHLD,
                                   .cgroup = (uint64_t)cgroup_directory};
    /* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    pid_t pid = cgroup_directory >= 0 ? (pid_t)syscall(SYS_clone3, &arguments, sizeof(arguments)) : vfork();
    if (pid == 0) {
        become_command(context);
        _exit(127);
    }
    /* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
    return pid < 0 ? negative_errno() : pid;
}

static uint64_t read_count(const char *path)
{
    char text[32] = "";
    autoclose int fd = open(path, O_RDONLY | O_CLOEXEC);
    return fd < 0 || read(fd, text, sizeof(text) - 1) < 0 ? 0 : strtoull(text, NULL, 10);
}

int workload_enter(struct error *err)
{
    for (size_t i = 0; i < task_file_count; i++)
        if (write(task_files[i], "0", 1) != 1)
            return fail_errno(err, "join the workload's cgroup");
    /* Unlike a fork, a move is let through at the limit. */
    if (task_file_count > 0 &&
        read_count(V1_PIDS_DIRECTORY "pids.current") > read_count(V1_PIDS_DIRECTORY "pids.max"))
        return fail(err, -AGENT_OUT_OF_PROCESSES, "start a process");

    /* If memory runs out around the sandbox too, the workload goes before any agent or host service. */
    int r = write_setting_at(AT_FDCWD, "/proc/self/oom_score_adj", "1000");
    return r < 0 ? fail(err, r, "set the workload's OOM score") : 0;
}

int workload_install_filter(struct error *err)
{
    if (filter.length == 0)
        return 0;
    struct sock_fprog program = {.len = (unsigned short)(filter.length / sizeof(struct sock_filter)),
                                 .filter = (struct sock_filter *)filter.data};
    if (raise_capabilities() < 0 || syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) < 0)
        return fail_errno(err, "install the system call filter");
    return 0;
}
