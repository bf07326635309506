#include "cli/review/ask.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/clock.h"

enum {
    PATIENCE_MS = 60 * 1000,
    ANSWER_SIZE_MAX = 1024 * 1024,
    READ_SIZE = 16 * 1024,
};

static bool spawn(const char *const *argv, int output, pid_t *ret_pid)
{
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions) != 0)
        return false;
    bool started = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0) == 0 &&
                   posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDERR_FILENO) == 0 &&
                   posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) == 0 &&
                   posix_spawn_file_actions_addchdir_np(&actions, "/") == 0 &&
                   posix_spawnp(ret_pid, argv[0], &actions, NULL, (char *const *)argv, environ) == 0;
    posix_spawn_file_actions_destroy(&actions);
    return started;
}

static bool read_to_end(int fd, struct buffer *answer)
{
    for (int64_t deadline = clock_boot_ms() + PATIENCE_MS; answer->length <= ANSWER_SIZE_MAX;) {
        int64_t left_ms = deadline - clock_boot_ms();
        uint8_t *room = buffer_reserve(answer, READ_SIZE);
        if (!room || left_ms <= 0 || poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)left_ms) <= 0)
            return false;
        ssize_t count = read(fd, room, READ_SIZE);
        buffer_commit(answer, count > 0 ? (size_t)count : 0);
        if (count <= 0)
            return count == 0;
    }
    return false;
}

bool ask_program(const char *const *argv, struct buffer *answer)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return false;
    autoclose int ours = ends[0];
    pid_t pid = 0;
    bool started = spawn(argv, ends[1], &pid);
    close_fd(&ends[1]);
    if (!started)
        return false;
    bool complete = read_to_end(ours, answer);
    if (!complete)
        (void)kill(pid, SIGKILL);
    int status;
    return TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0 && complete;
}
