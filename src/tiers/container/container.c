#include "tiers/container/container.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/mount.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/wait.h>

#include "base/file.h"
#include "base/unix_socket.h"
#include "policy/files.h"
#include "policy/syscall_filter.h"
#include "tiers/container/devices.h"
#include "tiers/container/facts.h"
#include "tiers/container/init.h"
#include "tiers/container/user_namespace.h"
#include "tiers/disk.h"
#include "tiers/ext4_mount.h"
#include "tiers/id_range.h"
#include "tiers/unflushed.h"

enum {
    PROMPT_EXIT_MS = 20
};

struct container {
    struct box box;
    struct cgroup cgroup;
    struct facts facts;
    struct network network;
    pid_t init; /* 0 once reaped */
    int id_claim;
    int stream;
    int disk_mount;
    int mount_namespace; /* held so that unmounting delays release() rather than kill() */
};

static struct buffer builtin_filters[SYSCALLS_CUSTOM];

static int container_probe(const struct tier_host *host, struct error *err)
{
    static const char *const folders[] = {IMAGE_MOUNTS, STAGE_IMAGE, STAGE_DISK, STAGE_FACTS,
                                          STAGE_DEV,    STAGE_SYS,   STAGE_PROC, STAGE_ROOT};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (mkdir(folders[i], 0700) < 0 && errno != EEXIST)
            return fail_errno(err, "create %s", folders[i]);
    for (enum syscall_profile profile = 0; profile < SYSCALLS_CUSTOM; profile++) {
        int r = syscall_filter_builtin(profile, &builtin_filters[profile], err);
        if (r < 0)
            return r;
    }
    unflushed_probe();
    int r = devices_mount(STAGE_DEV, err);
    return r < 0 ? r : facts_probe(err);
}

static int mount_image_once(const struct sandbox_spec *spec, struct error *err)
{
    char mount_point[PATH_MAX];
    format_string(mount_point, sizeof(mount_point), IMAGE_MOUNTS "/%s", spec->image_digest);
    struct statx status;
    if (statx(AT_FDCWD, mount_point, 0, 0, &status) == 0 && (status.stx_attributes & STATX_ATTR_MOUNT_ROOT))
        return 0;

    char path[PATH_MAX];
    format_string(path, sizeof(path), IMAGES_DIRECTORY "/%s.ext4", spec->image_digest);
    autoclose int file = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW);
    if (file < 0)
        return fail_errno(err, "open %s", path);
    autoclose int tree = ext4_mount_file(file, true, err);
    if (tree < 0)
        return fail_within(err, tree, "open %s", path);
    if ((mkdir(mount_point, 0700) < 0 && errno != EEXIST) ||
        move_mount(tree, "", AT_FDCWD, mount_point, MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return fail_errno(err, "mount %s", path);
    return 0;
}

/* The server only names the policy. Which file holds the profile is for the policy's own text to say. */
static int load_custom_filter(const char *policy_name, struct buffer *filter, struct error *err)
{
    char path[PATH_MAX];
    autofree_policy struct policy policy = {0};
    autofree_buffer struct buffer text = {0};
    int r = policy_path(policy_name, path, err);
    if (r < 0 || (r = policy_load(path, &text, &policy, err)) < 0)
        return r;
    return policy_load_syscall_filter(path, &policy, filter, err);
}

/* Returns 0 with a descriptor, or at the end of the conversation if `ret_fd` is NULL. */
static int hear_from_init(int socket, int *ret_fd, struct error *err)
{
    struct init_failure failure;
    autoclose int fd = -1;
    ssize_t size = receive_with_fd(socket, &failure, sizeof(failure), &fd);
    if (size == -ECONNRESET) /* it left our mounts unread, and its last words follow */
        size = receive_with_fd(socket, &failure, sizeof(failure), &fd);
    if (size == sizeof(failure)) {
        *err = failure.error;
        return failure.code;
    }
    if (ret_fd ? fd < 0 : size != 0)
        return refuse(err, -EIO, "the sandbox's first process died while setting up");
    if (ret_fd)
        *ret_fd = move_fd(&fd);
    return 0;
}

/* If this fails, init has died, and what it said about that is the better message. */
static void send_to_init(int socket, int mount)
{
    if (send_with_fd(socket, "", 1, mount) < 0)
        (void)shutdown(socket, SHUT_WR);
}

static int mount_new_disk(const struct sandbox_spec *spec, struct error *err)
{
    int r = disk_create(spec->directory, spec->limits.disk_bytes, err);
    autoclose int file = r < 0 ? r : unflushed_open(spec->id, err);
    return file < 0 ? file : ext4_mount_file(file, false, err);
}

/* Init makes the network namespace while this makes the disk, and builds the root while this furnishes the
 * network. No workload runs before this returns. */
static int supply_init(struct container *container, const struct init_plan *plan, int socket,
                       struct error *err)
{
    int r = facts_create(&container->facts, plan->host->cgroups.unified, err);
    if (r < 0)
        return r;
    send_to_init(socket, container->facts.mount);
    container->disk_mount = mount_new_disk(plan->spec, err);
    if (container->disk_mount < 0)
        return container->disk_mount;
    send_to_init(socket, container->disk_mount);

    struct limits limits = plan->spec->limits;
    limits.millicpus = MIN(limits.millicpus, facts_host_cpu_count() * 1000);
    r = cgroup_set_limits(&container->cgroup, &limits, err);
    if (r < 0 || (r = hear_from_init(socket, &container->network.namespace, err)) < 0 ||
        (r = network_configure(&container->network, err)) < 0 ||
        (r = hear_from_init(socket, &container->stream, err)) < 0 ||
        (r = hear_from_init(socket, &container->mount_namespace, err)) < 0)
        return r;
    return hear_from_init(socket, NULL, err);
}

static int run_init(struct container *container, struct init_plan plan, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return fail_errno(err, "open a pipe for the agent's diagnostics");
    container->box.diagnostics = ends[0];
    autoclose int diagnostics = ends[1];
    plan.diagnostics = diagnostics;
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return fail_errno(err, "connect to the sandbox's first process");
    autoclose int ours = ends[0];
    autoclose int theirs = plan.keeper = ends[1];

    bool unified = plan.host->cgroups.unified;
    autoclose int agent_cgroup = unified ? open_directory_at(container->cgroup.directories[0], "agent") : -1;
    if (unified && agent_cgroup < 0)
        return fail(err, agent_cgroup, "open the agent's cgroup");
    pid_t pid = fork_into(CLONE_NEWPID | CLONE_NEWNS, agent_cgroup, &container->box.exited);
    if (pid < 0)
        return fail(err, pid, "start the sandbox's first process");
    if (pid == 0)
        init_run(&plan);
    container->init = pid;
    close_fd(&theirs);
    return supply_init(container, &plan, ours, err);
}

static int set_up(struct container *container, const struct tier_host *host, const struct sandbox_spec *spec,
                  struct error *err)
{
    autofree_buffer struct buffer custom_filter = {0};
    int r = spec->syscalls == SYSCALLS_CUSTOM ? load_custom_filter(spec->policy, &custom_filter, err) : 0;
    if (r < 0)
        return r;
    uid_t first_id = 0;
    container->id_claim = id_range_claim(spec->serial, &first_id, err);
    if (container->id_claim < 0)
        return container->id_claim;

    container->facts = facts_choose(spec);

    autoclose int user_namespace = -1;
    autoclose int cgroup_namespace = -1;
    r = cgroup_create(&container->cgroup, &host->cgroups, spec, err);
    if (r < 0 ||
        (r = user_namespace_create(first_id, &container->cgroup, &user_namespace, &cgroup_namespace, err)) <
            0 ||
        (r = cgroup_subdivide(&container->cgroup, first_id, err)) < 0)
        return r;

    struct init_plan plan = {
        .host = host,
        .spec = spec,
        .cgroup = &container->cgroup,
        .filter = spec->syscalls == SYSCALLS_CUSTOM ? &custom_filter : &builtin_filters[spec->syscalls],
        .cpus = &container->facts.cpus,
        .first_id = first_id,
        .user_namespace = user_namespace,
        .cgroup_namespace = cgroup_namespace,
    };
    return run_init(container, plan, err);
}

/* The kernel ends a pid namespace with its first process, and reports that one's exit last. */
static void container_kill(struct box *box)
{
    struct container *container = (struct container *)box;
    if (!container->init)
        return;
    (void)kill(container->init, SIGKILL);
    if (poll(&(struct pollfd){.fd = box->exited, .events = POLLIN}, 1, PROMPT_EXIT_MS) != 1)
        cgroup_lift_cpu_limit(&container->cgroup);
    (void)TEMP_FAILURE_RETRY(waitpid(container->init, NULL, 0));
    container->init = 0;
}

static void container_release(struct box *box)
{
    struct container *container = (struct container *)box;
    container_kill(box);
    close_fd(&box->exited);
    close_fd(&box->diagnostics);
    close_fd(&container->stream);
    close_fd(&container->mount_namespace);
    close_fd(&container->facts.mount);
    close_fd(&container->disk_mount);
    network_close(&container->network);
    cgroup_close(&container->cgroup);
    close_fd(&container->id_claim);
    free(container);
}

static int container_start(const struct tier_host *host, const struct sandbox_spec *spec,
                           struct box **ret_box, struct error *err)
{
    struct container *container = malloc(sizeof(*container));
    if (!container)
        return fail(err, -ENOMEM, "start a container");
    *container = (struct container){
        .box = {.exited = -1, .diagnostics = -1},
        .cgroup = CGROUP_CLOSED,
        .facts.mount = -1,
        .network = NETWORK_CLOSED,
        .id_claim = -1,
        .stream = -1,
        .disk_mount = -1,
        .mount_namespace = -1,
    };
    int r = set_up(container, host, spec, err);
    if (r < 0)
        container_release(&container->box);
    else
        *ret_box = &container->box;
    return r;
}

static int container_connect(struct box *box, struct error *err)
{
    int fd = fcntl(((struct container *)box)->stream, F_DUPFD_CLOEXEC, 0);
    return fd < 0 ? fail_errno(err, "copy the agent's stream") : fd;
}

static int container_open_network(struct box *box, struct gateway_sockets *ret_sockets, struct error *err)
{
    return network_open_sockets(&((struct container *)box)->network, ret_sockets, err);
}

static int container_usage(struct box *box, bool counters_only, struct usage *ret_usage, struct error *err)
{
    const struct container *container = (struct container *)box;
    struct statvfs disk;
    if (fstatvfs(container->disk_mount, &disk) < 0)
        return fail_errno(err, "measure the sandbox's disk");
    struct usage usage = {
        .disk_used = (disk.f_blocks - disk.f_bfree) * disk.f_frsize,
        .disk_free = disk.f_bavail * disk.f_frsize,
        .inodes_free = disk.f_ffree,
        .cpu_count = (uint64_t)CPU_COUNT(&container->facts.cpus),
    };
    int r = cgroup_read_counters(&container->cgroup, &usage, err);
    if (r == 0 && !counters_only && (r = cgroup_read_usage(&container->cgroup, &usage, err)) == 0)
        r = facts_update(&container->facts, &usage, err);
    if (r == 0)
        *ret_usage = usage;
    return r;
}

static int container_destroy(const char *id, int directory, struct error *err)
{
    unflushed_forget(id);
    int r = disk_destroy(directory, err);
    return r < 0 ? r : cgroup_destroy(directory, err);
}

const struct tier CONTAINER_TIER = {
    .probe = container_probe,
    .prepare = mount_image_once,
    .start = container_start,
    .connect = container_connect,
    .open_network = container_open_network,
    .usage = container_usage,
    .kill = container_kill,
    .release = container_release,
    .destroy = container_destroy,
};
