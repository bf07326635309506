#include "launcher/state.h"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/paths.h"
#include "tiers/tier.h"
#include "wire/gateway_protocol.h"

enum {
    LOG_SIZE_MAX = 16 << 20
};

static int find_account(const char *name, struct service_account *ret_account, struct error *err)
{
    const struct passwd *user = getpwnam(name);
    if (!user || user->pw_uid == 0 || user->pw_gid == 0)
        return refuse(err, -ENOENT, "there is no unprivileged user '%s'; scripts/quickstart creates it",
                      name);
    *ret_account = (struct service_account){.uid = user->pw_uid, .gid = user->pw_gid};
    return 0;
}

static int find_accounts(struct state *state, struct error *err)
{
    int r = find_account(SERVER_USER, &state->server, err);
    if (r < 0 || (r = find_account(GATEWAY_USER, &state->gateway, err)) < 0)
        return r;
    if (state->server.uid == state->gateway.uid)
        return refuse(err, -EINVAL,
                      "the users '" SERVER_USER "' and '" GATEWAY_USER "' must have different ids");
    const struct group *group = getgrnam(ADMIN_GROUP);
    if (!group)
        return refuse(err, -ENOENT, "there is no group '" ADMIN_GROUP "'; scripts/quickstart creates it");
    state->admin_gid = group->gr_gid;
    return 0;
}

/* Returns the folder, which is created if it is missing, and given its owner and mode either way. */
static int claim_folder(const char *name, uid_t owner, gid_t group, mode_t mode, struct error *err)
{
    if (mkdir(name, 0700) < 0 && errno != EEXIST)
        return fail_errno(err, "create %s/%s", state_directory(), name);
    autoclose int folder = open(name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    if (folder < 0 || fchown(folder, owner, group) < 0 || fchmod(folder, mode) < 0)
        return fail_errno(err, "set up %s/%s", state_directory(), name);
    return move_fd(&folder);
}

/* Programs that we start are given absolute paths, as they will run elsewhere. */
static int make_absolute(const char *variable, const char *path, struct error *err)
{
    autofree char *here = *path == '/' ? NULL : getcwd(NULL, 0);
    char absolute[PATH_MAX];
    if (*path != '/' && (!here || !format_string(absolute, sizeof(absolute), "%s/%s", here, path) ||
                         setenv(variable, absolute, 1) < 0))
        return refuse(err, -EINVAL, "%s must be an absolute path", variable);
    return 0;
}

static int enter_state_directory(struct error *err)
{
    int r = make_absolute("BERM_CONFIG", config_directory(), err);
    if (r < 0 || (r = make_absolute("BERM_STATE", state_directory(), err)) < 0)
        return r;
    const char *path = state_directory();
    struct stat status;
    if ((mkdir(path, 0755) < 0 && errno != EEXIST) || chdir(path) < 0 || stat(".", &status) < 0)
        return fail_errno(err, "enter the state directory %s", path);
    /* The kernel will mount files from here. */
    if (status.st_uid != 0 || (status.st_mode & (S_IWGRP | S_IWOTH)))
        return refuse(err, -EPERM,
                      "the state directory %s must belong to root, and be writable by nobody else", path);
    return 0;
}

static int open_log(struct state *state, struct error *err)
{
    struct stat status;
    if (stat(ON_DEMAND_LOG_NAME, &status) == 0 && status.st_size > LOG_SIZE_MAX)
        (void)renameat(AT_FDCWD, ON_DEMAND_LOG_NAME, AT_FDCWD, ON_DEMAND_LOG_NAME ".old");
    state->log = open(ON_DEMAND_LOG_NAME, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0640);
    if (state->log < 0 || fchown(state->log, 0, state->admin_gid) < 0)
        return fail_errno(err, "open %s/" ON_DEMAND_LOG_NAME, state_directory());
    return 0;
}

int state_open(struct state *ret_state, struct error *err)
{
    struct state state = {0};
    int r = find_accounts(&state, err);
    if (r < 0 || (r = enter_state_directory(err)) < 0 || (r = open_log(&state, err)) < 0)
        return r;

    const struct service_account root = {.uid = 0, .gid = state.server.gid};
    const struct {
        const char *name;
        struct service_account owner;
        mode_t mode;
        int *keep;
    } folders[] = {
        {IMAGES_DIRECTORY, root, 0755, NULL},
        {MOUNTS_DIRECTORY, root, 0700, NULL},
        {TEMPLATES_DIRECTORY, root, 0700, NULL},
        {SANDBOXES_DIRECTORY, root, 0750, &state.sandboxes},
        {SERVER_DIRECTORY, state.server, 0700, NULL},
        {ENDINGS_DIRECTORY, state.server, 0700, &state.endings},
        {GATEWAY_DIRECTORY, state.gateway, 0700, NULL},
    };
    for (size_t i = 0; i < COUNT_OF(folders); i++) {
        autoclose int folder =
            claim_folder(folders[i].name, folders[i].owner.uid, folders[i].owner.gid, folders[i].mode, err);
        if (folder < 0)
            return folder;
        if (folders[i].keep)
            *folders[i].keep = move_fd(&folder);
    }
    state.directory = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (state.directory < 0)
        return fail_errno(err, "open the state directory");
    *ret_state = state;
    return 0;
}
