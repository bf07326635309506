#include "launcher/instance.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/unix_socket.h"

enum {
    /* The lock on this many bytes tells others which kind of launcher holds it. */
    SERVE_LOCK_SIZE = 1,
    ON_DEMAND_LOCK_SIZE = 2,

    RETRY_US = 5000,
    DYING_HOLDER_MS = 1000,
    STARTING_HOLDER_MS = 60000,
};

static bool socket_accepts(const struct state *state)
{
    autoclose int fd = unix_connect_at(state->directory, ADMIN_SOCKET_NAME, SOCK_STREAM | SOCK_NONBLOCK);
    return fd >= 0;
}

/* A POSIX lock, which keepers do not inherit. Its descriptor stays open for good. */
int instance_claim(const struct state *state, bool on_demand, struct error *err)
{
    int file = openat(state->directory, "lock", O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (file < 0)
        return fail_errno(err, "open the state directory's lock");

    int64_t began = clock_boot_ms();
    for (pid_t asked = 0;; (void)usleep(RETRY_US)) {
        struct flock lock = {.l_type = F_WRLCK, .l_len = on_demand ? ON_DEMAND_LOCK_SIZE : SERVE_LOCK_SIZE};
        if (fcntl(file, F_SETLK, &lock) == 0)
            return 1;
        if ((errno != EAGAIN && errno != EACCES) || fcntl(file, F_GETLK, &lock) < 0)
            return fail_errno(err, "lock the state directory");
        if (lock.l_type == F_UNLCK)
            continue;

        int64_t waited = clock_boot_ms() - began;
        if (on_demand && socket_accepts(state))
            return 0;
        if (!on_demand && lock.l_len == ON_DEMAND_LOCK_SIZE && lock.l_pid > 0) {
            if (asked != lock.l_pid && kill(lock.l_pid, SIGNAL_GIVE_WAY) == 0)
                log_line(
                    "taking over from the server that was started on demand, once its requests are done");
            asked = lock.l_pid;
        } else if (waited > (on_demand ? STARTING_HOLDER_MS : DYING_HOLDER_MS)) {
            return refuse(err, -EBUSY, "berm is already serving %s, as process %d", state_directory(),
                          lock.l_pid);
        }
    }
}

static __attribute__((noreturn)) void await_announcement(int announcement, off_t log_start)
{
    char byte;
    if (TEMP_FAILURE_RETRY(read(announcement, &byte, 1)) == 1)
        _exit(0);
    autofree_buffer struct buffer said = {0};
    autoclose int log = open(ON_DEMAND_LOG_NAME, O_RDONLY | O_CLOEXEC);
    if (log < 0 || lseek(log, log_start, SEEK_SET) < 0 || read_all(log, 65536, &said) < 0 ||
        said.length == 0 || write_all(STDERR_FILENO, said.data, said.length) < 0)
        log_line("the server did not start; see %s/" ON_DEMAND_LOG_NAME, state_directory());
    _exit(1);
}

int instance_detach(const struct state *state, struct error *err)
{
    int ends[2];
    off_t log_start = lseek(state->log, 0, SEEK_END);
    if (log_start < 0 || pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(err, "go into the background");
    autoclose int reader = ends[0];
    autoclose int writer = ends[1];
    pid_t pid = fork();
    if (pid > 0) {
        close_fd(&writer);
        await_announcement(reader, log_start);
    }
    if (pid < 0 || setsid() < 0 || dup2(state->log, STDERR_FILENO) < 0)
        return fail_errno(err, "go into the background");
    return move_fd(&writer);
}

void instance_announce(int *announcement)
{
    if (*announcement >= 0 && write_all(*announcement, "", 1) < 0)
        log_line("whoever started this server has not waited for it");
    close_fd(announcement);
}
