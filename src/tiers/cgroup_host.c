#include "tiers/cgroup_host.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/file.h"
#include "base/text.h"

#define OWN_LEAF "berm"

const char *const CONTROLLER_NAMES[CONTROLLER_COUNT] = {"memory", "pids", "cpu", "cpuacct"};

static bool list_has(char *comma_separated, const char *name)
{
    for (const char *item; (item = strsep(&comma_separated, ","));)
        if (string_equal(item, name))
            return true;
    return false;
}

/* `controller` is "" for the unified hierarchy. */
static int find_own_cgroup(const char *controller, char ret_path[PATH_MAX], struct error *err)
{
    autofree_buffer struct buffer text = {0};
    int r = read_file_at(AT_FDCWD, "/proc/self/cgroup", 65536, &text);
    if (r < 0)
        return fail(err, r, "read /proc/self/cgroup");

    char *rest = (char *)text.data;
    for (char *line; (line = strsep(&rest, "\n"));) {
        (void)strsep(&line, ":");
        char *controllers = strsep(&line, ":");
        if (!line || !list_has(controllers, controller))
            continue;
        char path[PATH_MAX];
        if (!format_string(path, sizeof(path), CGROUP_MOUNT "/%s%s", controller, line) ||
            !realpath(path, ret_path))
            return fail_errno(err, "find berm's own cgroup at %s", path);
        return 0;
    }
    return refuse(err, -ENOTSUP, "the cgroup controller '%s' is not mounted, so limits cannot be enforced",
                  controller);
}

int cgroup_enable_controllers(int directory)
{
    return write_setting_at(directory, "cgroup.subtree_control", "+memory +pids +cpu");
}

/* Only the root cgroup may hold both processes and limited children. Elsewhere we step down into a leaf,
 * which is enough if we were alone. */
static int claim_unified(const char *path, struct error *err)
{
    autoclose int own = open_directory_at(AT_FDCWD, path);
    if (own < 0)
        return fail(err, own, "open %s", path);
    if (faccessat(own, "cgroup.type", F_OK, 0) < 0) {
        int r = cgroup_enable_controllers(own);
        return r < 0 ? fail(err, r, "enable the memory, pids and cpu controllers in %s", path) : 0;
    }

    if (mkdirat(own, OWN_LEAF, 0755) < 0 && errno != EEXIST)
        return fail_errno(err, "create a cgroup in %s", path);
    if (write_setting_at(own, OWN_LEAF "/cgroup.procs", "0") == 0 && cgroup_enable_controllers(own) == 0)
        return 0;
    if (write_setting_at(own, "cgroup.procs", "0") == 0)
        (void)unlinkat(own, OWN_LEAF, AT_REMOVEDIR);
    return refuse(
        err, -EBUSY,
        "the cgroup %s has other processes or lacks the memory, pids or cpu controller; start berm alone "
        "in a cgroup that has them, such as a systemd unit with Delegate=yes",
        path);
}

int cgroup_host_claim(struct cgroup_host *ret_host, struct error *err)
{
    struct statfs filesystem;
    if (statfs(CGROUP_MOUNT, &filesystem) < 0)
        return fail_errno(err, "examine " CGROUP_MOUNT);
    ret_host->unified = filesystem.f_type == CGROUP2_SUPER_MAGIC;

    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        int r = find_own_cgroup(ret_host->unified ? "" : CONTROLLER_NAMES[i], ret_host->parents[i], err);
        if (r < 0)
            return r;
    }
    return ret_host->unified ? claim_unified(ret_host->parents[0], err) : 0;
}
