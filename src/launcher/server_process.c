#include "launcher/server_process.h"

#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>

#include "base/log.h"
#include "base/paths.h"
#include "wire/keeper_protocol.h"

static int exec_server(const struct state *state, int requests, int admin_socket, char **argv, pid_t launcher,
                       struct error *err)
{
    /* Opened as root, since the server's user may not be able to reach the folder that it is in. */
    char path[PATH_MAX];
    int r = sibling_program("berm-server", path, err);
    if (r < 0)
        return r;
    int first_free = SERVER_FD_ADMIN_SOCKET + 1;
    int program = open(path, O_RDONLY | O_CLOEXEC);
    if (program < 0 || (program = fcntl(program, F_DUPFD_CLOEXEC, first_free)) < 0 ||
        (requests = fcntl(requests, F_DUPFD_CLOEXEC, first_free)) < 0 ||
        (admin_socket = fcntl(admin_socket, F_DUPFD_CLOEXEC, first_free)) < 0 ||
        dup2(requests, SERVER_FD_LAUNCHER) < 0 || dup2(admin_socket, SERVER_FD_ADMIN_SOCKET) < 0)
        return fail_errno(err, "open %s", path);

    uid_t uid = state->server_uid;
    gid_t gid = state->server_gid;
    if (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || setsid() < 0)
        return fail_errno(err, "become user " SERVER_USER);
    /* After the change of user, which would clear it. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != launcher)
        return fail(err, -ESRCH, "tie the server to the launcher");

    argv[0] = path;
    (void)fexecve(program, argv, environ);
    return fail_errno(err, "run %s", path);
}

int server_process_start(const struct state *state, int admin_socket, char **argv,
                         struct server_process *ret_server, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(err, "connect to the server");
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];

    pid_t launcher = getpid();
    pid_t pid = fork();
    if (pid < 0)
        return fail_errno(err, "start the server");
    if (pid == 0) {
        if (exec_server(state, theirs, admin_socket, argv, launcher, err) < 0)
            log_line("%s", err->message);
        _exit(1);
    }
    *ret_server = (struct server_process){.pid = pid, .requests = move_fd(&ours)};
    return 0;
}
