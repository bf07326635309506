#include "tiers/container/user_namespace.h"

#include <fcntl.h>
#include <linux/sched.h>
#include <linux/securebits.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/unix_socket.h"
#include "tiers/id_range.h"

pid_t fork_into(uint64_t flags, int cgroup, int *ret_pidfd)
{
    struct clone_args arguments = {
        .flags = flags | (cgroup >= 0 ? CLONE_INTO_CGROUP : 0) | (ret_pidfd ? CLONE_PIDFD : 0),
        .pidfd = (uintptr_t)ret_pidfd,
        .cgroup = cgroup >= 0 ? (uint64_t)cgroup : 0,
        .exit_signal = SIGCHLD,
    };
    long pid = syscall(SYS_clone3, &arguments, sizeof(arguments));
    return pid < 0 ? negative_errno() : (pid_t)pid;
}

/* Hands over its own /proc folder, whose name the keeper cannot know from within its pid namespace. */
static __attribute__((noreturn)) void hold_namespaces(uid_t first_id, int flags, int socket)
{
    /* With root's capabilities kept, this works also where unprivileged user namespaces are forbidden. */
    int self = open_directory_at(AT_FDCWD, "/proc/self");
    int code = self < 0 ? self : 0;
    if (code == 0 && (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0) < 0 ||
                      setresgid(first_id, first_id, first_id) < 0 ||
                      setresuid(first_id, first_id, first_id) < 0 || unshare(flags) < 0))
        code = negative_errno();
    if (send_with_fd(socket, &code, sizeof(code), self) == 0)
        (void)pause();
    _exit(1);
}

static int open_namespaces(int socket, uid_t first_id, bool with_cgroup, int *ret_user, int *ret_cgroup)
{
    int code = 0;
    autoclose int holder = -1;
    ssize_t size = receive_with_fd(socket, &code, sizeof(code), &holder);
    if (size != sizeof(code) || code < 0)
        return code < 0 ? code : -EIO;

    int r = write_setting_at(holder, "uid_map", "0 %u %d", first_id, ID_RANGE_SIZE);
    if (r < 0 || (r = write_setting_at(holder, "gid_map", "0 %u %d", first_id, ID_RANGE_SIZE)) < 0)
        return r;
    autoclose int user = openat(holder, "ns/user", O_RDONLY | O_CLOEXEC);
    autoclose int cgroup = with_cgroup ? openat(holder, "ns/cgroup", O_RDONLY | O_CLOEXEC) : -1;
    if (user < 0 || (with_cgroup && cgroup < 0))
        return negative_errno();
    *ret_user = move_fd(&user);
    *ret_cgroup = move_fd(&cgroup);
    return 0;
}

int user_namespace_create(uid_t first_id, const struct cgroup *cgroup, int *ret_user_namespace,
                          int *ret_cgroup_namespace, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "create a user namespace");
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];

    bool unified = cgroup->host->unified;
    pid_t holder = fork_into(0, unified ? cgroup->directories[0] : -1, NULL);
    if (holder < 0)
        return fail(err, holder, "create a user namespace");
    if (holder == 0)
        hold_namespaces(first_id, CLONE_NEWUSER | (unified ? CLONE_NEWCGROUP : 0), theirs);
    close_fd(&theirs);

    int r = open_namespaces(ours, first_id, unified, ret_user_namespace, ret_cgroup_namespace);
    (void)kill(holder, SIGKILL);
    (void)waitpid(holder, NULL, 0);
    return r < 0 ? fail(err, r, "create a user namespace") : 0;
}
