/* The agent: process 1 of a sandbox. Standard input is its stream to the server, and it listens on nothing.
 */
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/log.h"
#include "guest/command.h"
#include "guest/file_call.h"
#include "guest/setup.h"
#include "guest/watch.h"
#include "guest/workload.h"

static channel_operation *const OPERATIONS[] = {
    [AGENT_SETUP] = operation_setup,
    [AGENT_START] = operation_start,
    [AGENT_ATTACH] = operation_attach,
    [AGENT_LIST_COMMANDS] = operation_list_commands,
    [AGENT_INPUT] = operation_input,
    [AGENT_SIGNAL] = operation_signal,
    [AGENT_RESIZE] = operation_resize,
    [AGENT_STAT] = operation_stat,
    [AGENT_MAKE_DIRECTORY] = operation_make_directory,
    [AGENT_MAKE_SYMLINK] = operation_make_symlink,
    [AGENT_MOVE] = operation_move,
    [AGENT_REMOVE] = operation_remove,
    [AGENT_LIST_DIRECTORY] = operation_list_directory,
    [AGENT_READ_FILE] = operation_read_file,
    [AGENT_WRITE_FILE] = operation_write_file,
    [AGENT_WATCH] = operation_watch,
    [AGENT_CREATE_WATCHER] = operation_create_watcher,
    [AGENT_POLL_WATCHER] = operation_poll_watcher,
    [AGENT_REMOVE_WATCHER] = operation_remove_watcher,
};

#ifdef __SANITIZE_ADDRESS__
/* The default quarantine is larger than the agent's whole memory allowance. */
const char *__asan_default_options(void);
const char *__asan_default_options(void)
{
    return "quarantine_size_mb=2:detect_leaks=0";
}
#endif

/* Returns a descriptor that is readable when a child has exited. */
static int block_signals(struct error *err)
{
    sigset_t signals;
    if (sigfillset(&signals) < 0 || sigprocmask(SIG_SETMASK, &signals, NULL) < 0 ||
        sigemptyset(&signals) < 0 || sigaddset(&signals, SIGCHLD) < 0)
        return fail_errno(err, "block signals");
    int fd = signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK);
    return fd < 0 ? fail_errno(err, "watch for exits") : fd;
}

static void reap_children(int signals)
{
    struct signalfd_siginfo signal_info;
    if (read(signals, &signal_info, sizeof(signal_info)) < 0)
        return;
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | __WALL)) > 0;)
        commands_child_exited(pid, status);
}

static int serve(int argc, char **argv, struct error *err)
{
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail_errno(err, "hide the agent's memory");
    (void)umask(022);
    struct pollable exits = {.fd = block_signals(err)};
    int r = exits.fd < 0 ? exits.fd : workload_configure(argc, argv, err);
    if (r < 0)
        return r;

    r = set_nonblocking(STDIN_FILENO);
    channels_init(STDIN_FILENO, OPERATIONS, COUNT_OF(OPERATIONS));
    while (r >= 0) {
        loop_want(&exits, POLLIN);
        commands_prepare();
        watchers_prepare();
        channels_prepare();
        if ((r = loop_wait()) < 0 || (r = channels_receive()) < 0)
            break;
        if (exits.ready)
            reap_children(exits.fd);
        commands_step();
        watchers_step();
        r = channels_step();
        if (r >= 0 && (r = setup_finish(err)) < 0)
            return r;
    }
    return fail(err, r, "serve the stream");
}

int main(int argc, char **argv)
{
    log_set_program("berm-agent");
    struct error err;
    if (serve(argc, argv, &err) < 0)
        log_line("%s", err.message);
    return EXIT_FAILURE;
}
