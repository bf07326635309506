#include "guest/reaper.h"

#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "guest/process_tree.h"
#include "guest/workload.h"
#include "wire/agent_protocol.h"

#define KILL_REQUEST SIGUSR1

static void report(int socket, enum reaper_event event, int value, const struct error *failure)
{
    struct reaper_report message = {.event = (int)event, .value = value};
    if (failure)
        message.failure = *failure;
    (void)send(socket, &message, failure ? sizeof(message) : offsetof(struct reaper_report, failure),
               MSG_NOSIGNAL);
}

/* Returns the leader's wait status. Every signal is blocked, as it is in the agent. */
static int supervise(pid_t leader)
{
    static const struct timespec between_kill_rounds = {.tv_nsec = 5L * 1000 * 1000};
    sigset_t awaited;
    (void)sigemptyset(&awaited);
    (void)sigaddset(&awaited, SIGCHLD);
    (void)sigaddset(&awaited, KILL_REQUEST);

    int leader_status = SIGKILL;
    for (bool killing = false;;) {
        siginfo_t signal_info;
        if (sigtimedwait(&awaited, &signal_info, killing ? &between_kill_rounds : NULL) == KILL_REQUEST)
            killing |= signal_info.si_pid == getppid();
        if (killing)
            kill_descendants();

        int status;
        pid_t pid;
        while ((pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0) {
            if (pid == leader && !killing)
                return status;
            if (pid == leader)
                leader_status = status;
        }
        if (pid < 0)
            return leader_status;
    }
}

struct launch {
    const struct spawn_plan *plan;
    int socket;
};

static void become_command(void *context)
{
    const struct launch *launch = context;
    struct error err;
    report(launch->socket, REAPER_FORKED, getpid(), NULL);
    report(launch->socket, REAPER_FAILED, spawn_exec(launch->plan, &err), &err);
}

static int fork_command(const struct spawn_plan *plan, int socket, struct error *err)
{
    if (prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) < 0)
        return fail_errno(err, "become the command's reaper");
    pid_t leader = workload_spawn(become_command, &(struct launch){plan, socket});
    return leader < 0 ? fail(err, leader == -EAGAIN ? -AGENT_OUT_OF_PROCESSES : leader, "start a process")
                      : leader;
}

static __attribute__((noreturn)) void run_reaper(const struct spawn_plan *plan, int socket)
{
    struct error err;
    pid_t leader = fork_command(plan, socket, &err);
    if (leader < 0) {
        report(socket, REAPER_FAILED, leader, &err);
        _exit(1);
    }
    report(socket, REAPER_STARTED, leader, NULL);

    /* Holding on to the agent's descriptors would keep other commands' pipes open. */
    if (dup2(socket, STDIN_FILENO) < 0 || close_range(STDERR_FILENO + 1, ~0U, 0) < 0)
        _exit(1);
    report(STDIN_FILENO, REAPER_EXITED, supervise(leader), NULL);
    _exit(0);
}

int reaper_start(const struct spawn_plan *plan, pid_t *ret_pid, int *ret_reports, struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(err, "connect to the command's reaper");
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];

    pid_t pid = fork();
    if (pid < 0)
        return fail(err, errno == EAGAIN ? -AGENT_OUT_OF_PROCESSES : negative_errno(), "start a process");
    if (pid == 0)
        run_reaper(plan, theirs);
    *ret_pid = pid;
    *ret_reports = move_fd(&ours);
    return 0;
}

void reaper_kill_tree(pid_t reaper)
{
    (void)kill(reaper, KILL_REQUEST);
    (void)kill(reaper, SIGCONT);
}
