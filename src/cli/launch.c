#include "cli/launch.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include "base/paths.h"
#include "base/text.h"

struct launch {
    char program[PATH_MAX];
    const char *words[6];
    char *const *argv;
};

static int prepare(struct launch *launch, const char *option, const char *value, struct error *err)
{
    bool root = geteuid() == 0;
    if (!root && (!string_equal(state_directory(), DEFAULT_STATE_DIRECTORY) ||
                  !string_equal(config_directory(), DEFAULT_CONFIG_DIRECTORY)))
        return refuse(err, -EPERM,
                      "only root can start a server with its own BERM_STATE or BERM_CONFIG; unset them, or "
                      "run: sudo BERM_STATE=%s BERM_CONFIG=%s berm serve",
                      state_directory(), config_directory());

    const char *words[] = {"sudo", "-n", launch->program, option, value, NULL};
    memcpy(launch->words, words, sizeof(words));
    launch->argv = (char *const *)launch->words + (root ? 2 : 0);
    return sibling_program("berm-launcher", launch->program, err);
}

/* The launcher leaves a daemon, which must not hold the caller's pipes open. */
static int spawn_detached(char *const *argv, pid_t *ret_pid)
{
    posix_spawn_file_actions_t actions;
    int code = posix_spawn_file_actions_init(&actions);
    if (code != 0)
        return -code;
    code = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    if (code == 0)
        code = posix_spawn_file_actions_adddup2(&actions, STDIN_FILENO, STDOUT_FILENO);
    if (code == 0)
        code = posix_spawn_file_actions_addclosefrom_np(&actions, STDERR_FILENO + 1);
    if (code == 0)
        code = posix_spawnp(ret_pid, argv[0], &actions, NULL, argv, environ);
    posix_spawn_file_actions_destroy(&actions);
    return -code;
}

int launch_on_demand(struct error *err)
{
    struct launch launch;
    int r = prepare(&launch, "--on-demand", NULL, err);
    if (r < 0)
        return r;
    pid_t pid = 0;
    r = spawn_detached(launch.argv, &pid);
    if (r < 0)
        return fail(err, r, "start a server: run %s", launch.argv[0]);

    int status;
    if (TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) < 0)
        return fail_errno(err, "wait for %s", launch.program);
    if (status == 0)
        return 0;
    return refuse(err, -ECHILD, "no server is running, and starting one failed%s",
                  geteuid() == 0 ? ""
                                 : ". If sudo refused, join the group berm (sudo usermod -aG berm \"$USER\") "
                                   "and log in again");
}

int launch_in_foreground(const char *listen, struct error *err)
{
    struct launch launch;
    int r = prepare(&launch, listen ? "--listen" : NULL, listen, err);
    if (r < 0)
        return r;
    execvp(launch.argv[0], launch.argv);
    return fail_errno(err, "run %s", launch.argv[0]);
}
