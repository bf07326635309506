#include "launcher/service.h"

#include <fcntl.h>
#include <grp.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/paths.h"

enum {
    FIRST_FREE_FD = SERVICE_FIRST_FD + SERVICE_FDS_MAX
};

/* All are moved out of the way first, as one may hold the number that is meant for another. */
static int place_fds(const struct service *service, struct error *err)
{
    int moved[SERVICE_FDS_MAX];
    for (int i = 0; i < service->fd_count; i++)
        if ((moved[i] = fcntl(service->fds[i], F_DUPFD_CLOEXEC, FIRST_FREE_FD)) < 0)
            return fail_errno(err, "pass descriptors to %s", service->program);
    for (int i = 0; i < service->fd_count; i++)
        if (dup2(moved[i], SERVICE_FIRST_FD + i) < 0)
            return fail_errno(err, "pass descriptors to %s", service->program);
    return 0;
}

static int exec_service(const struct service *service, pid_t launcher, struct error *err)
{
    char path[PATH_MAX];
    int r = sibling_program(service->program, path, err);
    if (r < 0 || (r = place_fds(service, err)) < 0)
        return r;
    /* Opened as root, since the service's user may not be able to reach the folder that it is in. */
    int program = open(path, O_RDONLY | O_CLOEXEC);
    if (program < 0)
        return fail_errno(err, "open %s", path);

    uid_t uid = service->account.uid;
    gid_t gid = service->account.gid;
    if (setgroups(0, NULL) < 0 || setresgid(gid, gid, gid) < 0 || setresuid(uid, uid, uid) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 || setsid() < 0)
        return fail_errno(err, "become the user of %s", service->program);
    /* After the change of user, which would clear it. */
    if (prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0) < 0 || getppid() != launcher)
        return fail(err, -ESRCH, "tie %s to the launcher", service->program);

    service->argv[0] = path;
    (void)fexecve(program, service->argv, environ);
    return fail_errno(err, "run %s", path);
}

pid_t service_start(const struct service *service, struct error *err)
{
    pid_t launcher = getpid();
    pid_t pid = fork();
    if (pid != 0)
        return pid < 0 ? fail_errno(err, "start %s", service->program) : pid;
    if (exec_service(service, launcher, err) < 0)
        log_line("%s", err->message);
    _exit(1);
}

bool service_was_killed(int status)
{
    return WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
}

void service_log_death(const char *role, int status)
{
    log_line("the %s died (%s %d); starting another", role, WIFSIGNALED(status) ? "signal" : "status",
             WIFSIGNALED(status) ? WTERMSIG(status) : WEXITSTATUS(status));
}
