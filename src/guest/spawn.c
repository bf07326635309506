#include "guest/spawn.h"

#include <grp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>

#include "guest/setup.h"
#include "guest/workload.h"

#define DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

static int put_variables(struct reader list)
{
    for (const char *variable; (variable = list_next(&list));)
        if (putenv((char *)variable) != 0)
            return -1;
    return 0;
}

static int set_environment(const struct spawn_plan *plan, struct error *err)
{
    const struct account *account = &plan->account;
    if (clearenv() != 0 || setenv("PATH", DEFAULT_PATH, 1) < 0 || setenv("HOME", account->home, 1) < 0 ||
        setenv("USER", account->name, 1) < 0 || setenv("LOGNAME", account->name, 1) < 0 ||
        (plan->terminal && setenv("TERM", "xterm-256color", 1) < 0) ||
        put_variables(sandbox_variables()) < 0 || put_variables(plan->variables) < 0)
        return fail_errno(err, "set the command's variables");
    return 0;
}

static int attach_stdio(const struct spawn_plan *plan, struct error *err)
{
    if (setsid() < 0)
        return fail_errno(err, "start a session");
    for (int target = 0; target < 3; target++)
        if (dup2(plan->stdio[target], target) < 0)
            return fail_errno(err, "attach the command's input and output");
    if (plan->terminal && ioctl(STDIN_FILENO, TIOCSCTTY, 0) < 0)
        return fail_errno(err, "attach the terminal");
    return 0;
}

/* The capabilities stay permitted for installing the filter. Exec then takes them from all but root. */
static int become_user(const struct account *account, struct error *err)
{
    if (prctl(PR_SET_KEEPCAPS, 1, 0, 0, 0) < 0 || setgroups(account->group_count, account->groups) < 0 ||
        setgid(account->gid) < 0 || setuid(account->uid) < 0)
        return fail_errno(err, "become user '%s'", account->name);
    return 0;
}

static int restore_signals(struct error *err)
{
    sigset_t none;
    if (sigemptyset(&none) < 0 || sigprocmask(SIG_SETMASK, &none, NULL) < 0)
        return fail_errno(err, "unblock signals");
    return 0;
}

static int explain_exec_failure(const char *program, struct error *err)
{
    if (errno == ENOENT)
        return refuse(err, -AGENT_COMMAND_NOT_FOUND, "%s: command not found", program);
    if (errno == E2BIG)
        return refuse(err, -E2BIG, "the command's arguments and variables are too long for the kernel");
    return refuse(err, -AGENT_NOT_EXECUTABLE, "%s: cannot be run: %s", program, strerror(errno));
}

int spawn_exec(const struct spawn_plan *plan, struct error *err)
{
    autofree_buffer struct buffer pointers = {0};
    struct reader list = plan->argv;
    const char *argument;
    do {
        argument = list_next(&list);
        buffer_append(&pointers, (const void *)&argument, sizeof(argument));
    } while (argument);
    if (pointers.failed)
        return fail(err, -ENOMEM, "list the command's arguments");
    char **argv = (char **)pointers.data;

    int r = set_environment(plan, err);
    if (r == 0)
        r = workload_enter(err);
    if (r == 0)
        r = attach_stdio(plan, err);
    if (r == 0)
        r = become_user(&plan->account, err);
    if (r < 0)
        return r;
    if (chdir(plan->cwd) < 0)
        return refuse(err, -EINVAL, "cwd '%s' %s", plan->cwd,
                      errno == ENOENT ? "does not exist" : "is not a directory that the user may enter");

    r = restore_signals(err);
    if (r == 0)
        r = workload_install_filter(err);
    if (r < 0)
        return r;
    (void)execvp(argv[0], argv);
    return explain_exec_failure(argv[0], err);
}
