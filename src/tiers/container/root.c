/* The sandbox's view of files. It is built by the host's root in a mount namespace that the host owns, so
 * that no capability in the guest can change it. No guest process exists yet, so no path can change under it.
 */
#include <fcntl.h>
#include <inttypes.h>
#include <linux/securebits.h>
#include <sys/fsuid.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "tiers/container/facts.h"
#include "tiers/container/init.h"
#include "tiers/disk.h"

#define LOCKED_DOWN (MOUNT_ATTR_RDONLY | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV | MOUNT_ATTR_NOEXEC)

enum {
    TTY_GROUP = 5
};

/* What anyone could read about the host or other sandboxes, and a few that only the host's root could. */
static const char *const MASKED_FILES[] = {
    "cmdline",   "config.gz", "diskstats", "interrupts", "iomem",    "ioports",
    "kallsyms",  "kcore",     "key-users", "keys",       "modules",  "partitions",
    "schedstat", "softirqs",  "swaps",     "timer_list", "zoneinfo",
};
static const char *const MASKED_DIRECTORIES[] = {"acpi", "asound", "bus",      "driver",
                                                 "fs",   "irq",    "pressure", "scsi"};
static const char *const REPLACED_FILES[] = {"cpuinfo", "meminfo", "stat"};

struct path {
    char text[PATH_MAX + 64];
};

static struct path join(const char *directory, const char *name)
{
    struct path path;
    format_string(path.text, sizeof(path.text), "%s/%s", directory, name);
    return path;
}

static int attach(int tree, const char *target, uint64_t attributes, int user_namespace, struct error *err)
{
    struct mount_attr change = {.attr_set = attributes};
    if (user_namespace >= 0) {
        change.attr_set |= MOUNT_ATTR_IDMAP;
        change.userns_fd = (uint64_t)user_namespace;
    }
    if (change.attr_set && mount_setattr(tree, "", AT_EMPTY_PATH, &change, sizeof(change)) < 0)
        return fail_errno(err, "set the attributes of the mount for %s", target);
    return move_mount(tree, "", AT_FDCWD, target, MOVE_MOUNT_F_EMPTY_PATH) < 0
               ? fail_errno(err, "mount %s", target)
               : 0;
}

static int bind_mount(const char *source, const char *target, uint64_t attributes, int user_namespace,
                      struct error *err)
{
    autoclose int tree = open_tree(AT_FDCWD, source, OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC);
    return tree < 0 ? fail_errno(err, "bind %s", source)
                    : attach(tree, target, attributes, user_namespace, err);
}

/* Both layers hold guest ids, which idmapped mounts shift into the sandbox's range. */
static int mount_overlay(const struct init_plan *plan, int disk_mount, struct error *err)
{
    int r = bind_mount(join(IMAGE_MOUNTS, plan->spec->image_digest).text, STAGE_IMAGE, 0,
                       plan->user_namespace, err);
    if (r < 0 || (r = attach(disk_mount, STAGE_DISK, 0, plan->user_namespace, err)) < 0)
        return r;

    /* redirect_dir lets the image's directories be renamed; index keeps its hard links; nfs_export gives
     * files the handles that a checkpoint of an inotify watch needs. */
    struct statvfs status;
    if (mount("overlay", STAGE_ROOT, "overlay", MS_NODEV | (plan->spec->allow_root ? 0 : MS_NOSUID),
              "lowerdir=" STAGE_IMAGE ",upperdir=" STAGE_DISK "/" DISK_UPPER ",workdir=" STAGE_DISK
              "/" DISK_WORK ",redirect_dir=on,index=on,nfs_export=on,xino=on,metacopy=off") < 0 ||
        statvfs(STAGE_ROOT, &status) < 0)
        return fail_errno(err, "mount the sandbox's root (this needs Linux 5.19 or later)");
    return status.f_flag & ST_RDONLY ? fail(err, -EROFS, "mount the sandbox's root") : 0;
}

/* An image could make one of these a link, which the mounts below would follow to the host's files. */
static int make_mount_point(const char *path, struct error *err)
{
    struct stat status;
    if (lstat(path, &status) < 0)
        return mkdir(path, 0755) < 0 ? fail_errno(err, "create %s", path) : 0;
    return S_ISDIR(status.st_mode)
               ? 0
               : refuse(err, -ENOTDIR, "the image's %s is not a directory", strrchr(path, '/'));
}

static int mount_new(const char *type, const char *target, unsigned long flags, const char *options,
                     struct error *err)
{
    int r = make_mount_point(target, err);
    if (r == 0 && mount(type, target, type, flags | MS_NOSUID, options) < 0)
        return fail_errno(err, "mount %s", target);
    return r;
}

static int mount_dev(const struct init_plan *plan, struct error *err)
{
    char options[128];
    format_string(options, sizeof(options), "ptmxmode=666,mode=620,gid=%u,max=256",
                  plan->first_id + TTY_GROUP);
    int r = mount_new("devpts", STAGE_DEV "/pts", MS_NOEXEC, options, err);
    /* Shared memory counts as memory, and no kill frees it. With half at most, commands can still start. */
    uint64_t size = plan->spec->limits.memory_bytes / 2;
    format_string(options, sizeof(options), "mode=1777,size=%" PRIu64 ",nr_inodes=%" PRIu64, size,
                  size / 4096);
    return r < 0 ? r : mount_new("tmpfs", STAGE_DEV "/shm", MS_NODEV, options, err);
}

static int mount_sys(const struct init_plan *plan, int facts_mount, struct error *err)
{
    int r = attach(facts_mount, STAGE_FACTS, 0, -1, err);
    if (r < 0 || (r = bind_mount(STAGE_FACTS, STAGE_SYS, LOCKED_DOWN, -1, err)) < 0)
        return r;

    /* Runtimes size their heaps and pools by what they find in their own cgroup. */
    const struct cgroup_host *cgroups = plan->cgroup->host;
    for (enum controller i = 0; r == 0 && i < (cgroups->unified ? 1 : CONTROLLER_COUNT); i++)
        r = bind_mount(join(cgroups->parents[i], plan->cgroup->name).text,
                       join(STAGE_SYS "/fs/cgroup", cgroups->unified ? "" : CONTROLLER_NAMES[i]).text,
                       LOCKED_DOWN, -1, err);
    return r < 0 ? r
                 : bind_mount(plan->host->agent_path, STAGE_SYS "/" FACTS_AGENT,
                              LOCKED_DOWN & ~MOUNT_ATTR_NOEXEC, -1, err);
}

/* A bind of the sandbox's /sys is read-only as that is. Kernels differ in which of these files they have. */
static int cover_in_proc(const char *name, const char *source, struct error *err)
{
    if (mount(source, join(STAGE_PROC, name).text, NULL, MS_BIND, NULL) < 0 && errno != ENOENT)
        return fail_errno(err, "mask /proc/%s", name);
    return 0;
}

static int mount_proc(struct error *err)
{
    int r = mount_new("proc", STAGE_PROC, MS_NODEV | MS_NOEXEC, NULL, err);
    if (r == 0)
        r = bind_mount(STAGE_PROC "/sys", STAGE_PROC "/sys", LOCKED_DOWN, -1, err);
    for (size_t i = 0; r == 0 && i < COUNT_OF(MASKED_FILES); i++)
        r = cover_in_proc(MASKED_FILES[i], STAGE_SYS "/" FACTS_EMPTY_FILE, err);
    for (size_t i = 0; r == 0 && i < COUNT_OF(MASKED_DIRECTORIES); i++)
        r = cover_in_proc(MASKED_DIRECTORIES[i], STAGE_SYS "/" FACTS_EMPTY_DIRECTORY, err);
    for (size_t i = 0; r == 0 && i < COUNT_OF(REPLACED_FILES); i++)
        r = cover_in_proc(REPLACED_FILES[i], join(STAGE_SYS "/" FACTS_PRIVATE, REPLACED_FILES[i]).text, err);
    return r;
}

int root_prepare(const struct init_plan *plan, int facts_mount, struct error *err)
{
    if (mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0)
        return fail_errno(err, "make the mounts private");

    /* /dev/shm belongs to whoever mounts it, and the overlay makes its own files as that id. If the id is
     * outside the range, the overlay quietly mounts read-only, which mount_overlay() checks for. */
    if (prctl(PR_SET_SECUREBITS, SECBIT_NO_SETUID_FIXUP, 0, 0, 0) < 0)
        return fail_errno(err, "keep capabilities");
    (void)setfsgid(plan->first_id);
    (void)setfsuid(plan->first_id);

    int r = mount_dev(plan, err);
    return r < 0 || (r = mount_sys(plan, facts_mount, err)) < 0 ? r : mount_proc(err);
}

static int move_into_root(const char *staged, struct error *err)
{
    struct path target = join(STAGE_ROOT, strrchr(staged, '/') + 1);
    int r = make_mount_point(target.text, err);
    if (r == 0 && mount(staged, target.text, NULL, MS_MOVE, NULL) < 0)
        return fail_errno(err, "mount %s", target.text);
    return r;
}

int root_enter(const struct init_plan *plan, int disk_mount, struct error *err)
{
    int r = mount_overlay(plan, disk_mount, err);
    if (r < 0 || (r = move_into_root(STAGE_DEV, err)) < 0 || (r = move_into_root(STAGE_SYS, err)) < 0 ||
        (r = move_into_root(STAGE_PROC, err)) < 0)
        return r;

    /* The old root ends up on top of the new one, from where it is dropped. */
    if (chdir(STAGE_ROOT) < 0 || syscall(SYS_pivot_root, ".", ".") < 0 || umount2(".", MNT_DETACH) < 0 ||
        chdir("/") < 0)
        return fail_errno(err, "enter the sandbox's root");
    return 0;
}
