#include "launcher/sandbox_directory.h"

#include <dirent.h>
#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "tiers/tier.h"

int sandbox_directory_create(const struct state *state, const char *id, struct error *err)
{
    if (mkdirat(state->sandboxes, id, 0711) < 0)
        return fail_errno(err, "create the sandbox's directory");
    autoclose int directory = open_directory_at(state->sandboxes, id);
    if (directory < 0 || flock(directory, LOCK_EX | LOCK_NB) < 0) {
        int r = fail_errno(err, "lock the sandbox's directory");
        (void)unlinkat(state->sandboxes, id, AT_REMOVEDIR);
        return r;
    }
    return move_fd(&directory);
}

int sandbox_directory_remove(const struct state *state, const char *id, int directory, struct error *err)
{
    (void)unlinkat(directory, KEEPER_SOCKET_NAME, 0);
    /* Each tier knows its own records, and finds none in another's directory. */
    for (enum isolation isolation = 0; isolation < ISOLATION_COUNT; isolation++) {
        const struct tier *tier = tier_find(isolation);
        int r = tier ? tier->destroy(id, directory, err) : 0;
        if (r < 0)
            return r;
    }
    if (unlinkat(state->sandboxes, id, AT_REMOVEDIR) < 0 && errno != ENOENT)
        return fail_errno(err, "remove the sandbox's directory");
    return 0;
}

void sandbox_directory_sweep(const struct state *state, const char *id, int wait_ms)
{
    autoclose int directory = open_directory_at(state->sandboxes, id);
    if (directory < 0)
        return;
    for (int64_t deadline = clock_boot_ms() + wait_ms; flock(directory, LOCK_EX | LOCK_NB) < 0;
         (void)usleep(5000))
        if (clock_boot_ms() >= deadline)
            return;
    struct error err;
    if (sandbox_directory_remove(state, id, directory, &err) < 0)
        log_line("sandbox %s: %s", id, err.message);
}

void sandbox_directories_sweep(const struct state *state)
{
    DIR *listing = opendir(SANDBOXES_DIRECTORY);
    if (!listing) {
        log_line("list the sandboxes: %s", strerror(errno));
        return;
    }
    for (const struct dirent *entry; (entry = readdir(listing));)
        if (is_sandbox_id(entry->d_name))
            sandbox_directory_sweep(state, entry->d_name, 0);
    (void)closedir(listing);
}
