/* The launcher: berm's one long-lived root process. It keeps a server and a gateway running, and starts
 * keepers. Members of the admin group may run it through sudo, so its options name no file. */
#include <fcntl.h>
#include <poll.h>
#include <sched.h>
#include <sys/mount.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/log.h"
#include "base/paths.h"
#include "base/unix_socket.h"
#include "launcher/gateway_process.h"
#include "launcher/instance.h"
#include "launcher/requests.h"
#include "launcher/sandbox_directory.h"

#define IN_OWN_SCOPE "BERM_IN_OWN_SCOPE"

enum {
    RESTART_PAUSE_US = 50000
};

struct launcher {
    char **argv;
    bool on_demand;
    struct state state;
    struct tier_host host;
    struct gateway_process gateway;
    pid_t server;
    int requests; /* from the server */
    int signals;
    int admin_socket;
    int announcement;
    bool server_was_ready;
    bool ever_ready; /* a server is ready only once it has heard from a gateway */
    bool stopping;
};

static int parse_options(struct launcher *launcher, int argc, char **argv, struct error *err)
{
    launcher->argv = argv;
    launcher->on_demand = argc == 2 && string_equal(argv[1], "--on-demand");
    if (argc != 1 && !launcher->on_demand && !(argc == 3 && string_equal(argv[1], "--listen")))
        return refuse(err, -EINVAL,
                      "usage: berm-launcher [--on-demand | --listen ADDRESS]; `berm serve` runs it");
    return geteuid() == 0 ? 0 : refuse(err, -EPERM, "the launcher must run as root");
}

/* Sandboxes are bound by their policy, and not by the shell that happened to start berm. Where root may not
 * raise a hard limit, that stays. */
static int reset_limits(struct error *err)
{
    static const int raised[] = {RLIMIT_AS,    RLIMIT_CPU,    RLIMIT_DATA,
                                 RLIMIT_FSIZE, RLIMIT_NOFILE, RLIMIT_NPROC};
    for (size_t i = 0; i < COUNT_OF(raised); i++) {
        struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
        if (setrlimit(raised[i], &limit) == 0)
            continue;
        if (getrlimit(raised[i], &limit) < 0 ||
            setrlimit(raised[i], &(struct rlimit){limit.rlim_max, limit.rlim_max}) < 0)
            return fail_errno(err, "raise resource limits");
    }
    (void)setpriority(PRIO_PROCESS, 0, 0);
    return 0;
}

/* Leaves the caller's environment, limits, descriptors and signal settings behind. */
static int reset_process(struct launcher *launcher, struct error *err)
{
    static const char *const kept_prefixes[] = {
        "BERM_CONFIG=", "BERM_STATE=", "ASAN_OPTIONS=", "UBSAN_OPTIONS=", IN_OWN_SCOPE};
    static char *variables[COUNT_OF(kept_prefixes) + 2] = {(char *)"PATH=/usr/sbin:/usr/bin:/sbin:/bin"};
    for (size_t i = 0, count = 1; i < COUNT_OF(kept_prefixes); i++)
        for (char **variable = environ; *variable; variable++)
            if (after_prefix(*variable, kept_prefixes[i])) {
                variables[count++] = *variable;
                break;
            }
    environ = variables;

    (void)umask(022);
    for (int number = 1; number < NSIG; number++)
        (void)signal(number, SIG_DFL);
    int null = open("/dev/null", O_RDWR);
    if (null < 0 || dup2(null, STDIN_FILENO) < 0 || dup2(null, STDOUT_FILENO) < 0 ||
        (fcntl(STDERR_FILENO, F_GETFD) < 0 && dup2(null, STDERR_FILENO) < 0) ||
        close_range(STDERR_FILENO + 1, ~0U, 0) < 0)
        return fail_errno(err, "close inherited descriptors");

    return reset_limits(err);
}

/* A login session's cgroup is shared with its shell, so there systemd is asked for one that is ours. */
static int claim_cgroup(struct launcher *launcher, struct error *err)
{
    int r = cgroup_host_claim(&launcher->host.cgroups, err);
    if (r != -EBUSY || getenv(IN_OWN_SCOPE) || access("/run/systemd/system", F_OK) < 0)
        return r;

    char self[PATH_MAX];
    r = sibling_program("berm-launcher", self, err);
    if (r < 0)
        return r;
    char **options = launcher->argv + 1;
    const char *argv[] = {"systemd-run",
                          "--scope",
                          "--quiet",
                          "--collect",
                          "--description=berm",
                          "--property=Delegate=yes",
                          "--property=TasksMax=infinity",
                          self,
                          options[0],
                          options[0] ? options[1] : NULL,
                          NULL};
    if (setenv(IN_OWN_SCOPE, "1", 1) == 0)
        (void)execvp(argv[0], (char *const *)argv);
    return fail_errno(err, "run systemd-run, to get a cgroup for berm");
}

/* Children inherit the blocked signals: keepers want that, and the server and the agent set their own. */
static int take_signals(struct launcher *launcher, struct error *err)
{
    static const int taken[] = {SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGPIPE, SIGNAL_GIVE_WAY};
    sigset_t signals;
    (void)sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(taken); i++)
        (void)sigaddset(&signals, taken[i]);
    if (sigprocmask(SIG_SETMASK, &signals, NULL) < 0 ||
        (launcher->signals = signalfd(-1, &signals, SFD_CLOEXEC)) < 0)
        return fail_errno(err, "take signals");
    return 0;
}

static int prepare_host(struct launcher *launcher, struct error *err)
{
    /* Our mounts then never show on the host, and go when we do. */
    if (unshare(CLONE_NEWNS) < 0 || mount(NULL, "/", NULL, MS_REC | MS_SLAVE, NULL) < 0)
        return fail_errno(err, "create the launcher's mount namespace");
    int r = sibling_program("berm-agent", launcher->host.agent_path, err);
    if (r == 0)
        r = network_probe(err);
    for (enum isolation isolation = 0; r == 0 && isolation < ISOLATION_COUNT; isolation++)
        r = tier_find(isolation) ? tier_find(isolation)->probe(&launcher->host, err) : 0;
    if (r < 0)
        return r;
    sandbox_directories_sweep(&launcher->state);

    launcher->admin_socket = unix_listen_at(launcher->state.directory, ADMIN_SOCKET_NAME,
                                            SOCK_STREAM | SOCK_NONBLOCK, 0, launcher->state.admin_gid, 0660);
    return launcher->admin_socket < 0 ? fail(err, launcher->admin_socket, "open the admin socket") : 0;
}

static int start_server(struct launcher *launcher, struct error *err)
{
    launcher->server_was_ready = false;
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail_errno(err, "connect to the server");
    launcher->requests = ends[0];
    autoclose int theirs = ends[1];

    /* The launcher's options are the server's too. */
    struct service server = {
        .program = "berm-server", .account = launcher->state.server, .argv = launcher->argv, .fd_count = 2};
    server.fds[SERVER_FD_LAUNCHER - SERVICE_FIRST_FD] = theirs;
    server.fds[SERVER_FD_ADMIN_SOCKET - SERVICE_FIRST_FD] = launcher->admin_socket;
    launcher->server = service_start(&server, err);
    return launcher->server < 0 ? launcher->server : 0;
}

/* Returns 1 to go on, and 0 if the server's exit is the launcher's too. */
static int server_exited(struct launcher *launcher, int status, struct error *err)
{
    close_fd(&launcher->requests);
    if (status == 0 || launcher->stopping)
        return 0;
    /* It would only fail in the same way again. */
    if (!launcher->server_was_ready && !service_was_killed(status))
        return refuse(err, -ECHILD, "the server could not start");

    service_log_death("server", status);
    (void)usleep(RESTART_PAUSE_US);
    sandbox_directories_sweep(&launcher->state);
    int r = start_server(launcher, err);
    return r < 0 ? r : 1;
}

/* Returns 1 to go on. A gateway that has never worked would only fail in the same way again. */
static int gateway_exited(struct launcher *launcher, int status, struct error *err)
{
    if (!launcher->ever_ready && !service_was_killed(status)) {
        launcher->gateway.pid = 0;
        return launcher->stopping ? 0 : refuse(err, -ECHILD, "the gateway could not start");
    }
    gateway_process_exited(&launcher->gateway, status);
    return 1;
}

static int handle_signal(struct launcher *launcher, struct error *err)
{
    struct signalfd_siginfo info;
    if (read(launcher->signals, &info, sizeof(info)) != sizeof(info))
        return fail_errno(err, "read a signal");

    if (info.ssi_signo == SIGCHLD) {
        int status;
        int r = 1;
        for (pid_t pid; r == 1 && (pid = waitpid(-1, &status, WNOHANG)) > 0;)
            if (pid == launcher->server)
                r = server_exited(launcher, status, err);
            else if (pid == launcher->gateway.pid)
                r = gateway_exited(launcher, status, err);
        return r;
    }
    if (info.ssi_signo == SIGPIPE || (info.ssi_signo == SIGNAL_GIVE_WAY && !launcher->on_demand))
        return 1;
    int passed_on = info.ssi_signo == SIGNAL_GIVE_WAY ? SIGNAL_GIVE_WAY
                    : launcher->stopping              ? SIGKILL
                                                      : SIGTERM;
    launcher->stopping = true;
    (void)kill(launcher->server, passed_on);
    return 1;
}

static int supervise(struct launcher *launcher, struct error *err)
{
    int r = start_server(launcher, err);
    for (r = r < 0 ? r : 1; r == 1;) {
        struct pollfd watched[] = {{launcher->requests, POLLIN, 0}, {launcher->signals, POLLIN, 0}};
        if (poll(watched, COUNT_OF(watched), gateway_process_tend(&launcher->gateway)) < 0 && errno != EINTR)
            return fail_errno(err, "wait for requests");

        int handled =
            watched[0].revents ? handle_request(&launcher->state, &launcher->host, watched[0].fd) : 0;
        if (handled < 0)
            close_fd(&launcher->requests);
        if (handled == LAUNCHER_SERVER_READY) {
            launcher->server_was_ready = launcher->ever_ready = true;
            instance_announce(&launcher->announcement);
        }
        if (watched[1].revents)
            r = handle_signal(launcher, err);
    }
    return r;
}

static int run(struct launcher *launcher, struct error *err)
{
    int r = reset_process(launcher, err);
    if (r < 0 || (r = claim_cgroup(launcher, err)) < 0 || (r = state_open(&launcher->state, err)) < 0)
        return r;
    if (launcher->on_demand && (launcher->announcement = instance_detach(&launcher->state, err)) < 0)
        return launcher->announcement;

    /* Whoever holds the lock may be asked to give way, so that signal must not find its default action. */
    sigset_t give_way;
    (void)sigemptyset(&give_way);
    (void)sigaddset(&give_way, SIGNAL_GIVE_WAY);
    (void)sigprocmask(SIG_BLOCK, &give_way, NULL);
    r = instance_claim(&launcher->state, launcher->on_demand, err);
    if (r == 0)
        instance_announce(&launcher->announcement);
    if (r <= 0 || (r = take_signals(launcher, err)) < 0 || (r = prepare_host(launcher, err)) < 0)
        return r;

    r = gateway_process_open(&launcher->gateway, &launcher->state, err);
    if (r == 0)
        r = supervise(launcher, err);
    (void)unlinkat(launcher->state.directory, ADMIN_SOCKET_NAME, 0);
    gateway_process_close(&launcher->gateway, &launcher->state);
    return r;
}

int main(int argc, char **argv)
{
    log_set_program("berm-launcher");
    static struct launcher launcher = {.requests = -1, .signals = -1, .admin_socket = -1, .announcement = -1};
    struct error err;
    if (parse_options(&launcher, argc, argv, &err) < 0 || run(&launcher, &err) < 0) {
        log_line("%s", err.message);
        return EXIT_FAILURE;
    }
    return EXIT_SUCCESS;
}
