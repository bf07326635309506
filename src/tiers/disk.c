#include "tiers/disk.h"

#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "base/file.h"
#include "tiers/tier.h"

#define SKELETON TEMPLATES_DIRECTORY "/skeleton"

enum {
    BLOCK_SIZE = 4096
};

static int run_mke2fs(int file, struct error *err)
{
    static const char *const folders[] = {SKELETON, SKELETON "/" DISK_UPPER, SKELETON "/" DISK_WORK};
    for (size_t i = 0; i < COUNT_OF(folders); i++)
        if (mkdir(folders[i], 0755) < 0 && errno != EEXIST)
            return fail_errno(err, "create %s", folders[i]);

    /* Without a journal, backups or written inode tables, an empty disk is a few dozen blocks to copy. */
    const char *const argv[] = {"mke2fs",
                                "-q",
                                "-F",
                                "-t",
                                "ext4",
                                "-b",
                                "4096",
                                "-i",
                                "16384",
                                "-I",
                                "256",
                                "-m",
                                "0",
                                "-O",
                                "^has_journal,^resize_inode,sparse_super2",
                                "-E",
                                "num_backup_sb=0,lazy_itable_init=1,nodiscard",
                                "-d",
                                folders[0],
                                "/proc/self/fd/0",
                                NULL};
    posix_spawn_file_actions_t actions;
    int r = -posix_spawn_file_actions_init(&actions);
    if (r < 0)
        return fail(err, r, "run mke2fs");
    pid_t pid = -1;
    r = -posix_spawn_file_actions_adddup2(&actions, file, STDIN_FILENO);
    if (r == 0)
        r = -posix_spawnp(&pid, argv[0], &actions, NULL, (char *const *)argv, environ);
    (void)posix_spawn_file_actions_destroy(&actions);
    if (r < 0)
        return fail(err, r, "run mke2fs, from the package e2fsprogs");

    int status;
    if (waitpid(pid, &status, 0) < 0 || status != 0)
        return refuse(err, -EIO, "mke2fs could not format a disk; see berm.log in the state directory");
    return 0;
}

/* Formatting takes longer than all the rest of a start, so it is done once for each size. */
static int open_template(uint64_t size, struct error *err)
{
    char path[64];
    format_string(path, sizeof(path), TEMPLATES_DIRECTORY "/%" PRIu64 ".v1", size);
    autoclose int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0)
        return move_fd(&file);

    file = open(TEMPLATES_DIRECTORY, O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
    if (file < 0 || ftruncate(file, (off_t)size) < 0)
        return fail_errno(err, "create a disk of %" PRIu64 " bytes", size);
    int r = run_mke2fs(file, err);
    if (r < 0)
        return r;
    if (fsync(file) < 0 || (linkat(file, "", AT_FDCWD, path, AT_EMPTY_PATH) < 0 && errno != EEXIST))
        return fail_errno(err, "store %s", path);
    return move_fd(&file);
}

static int copy_sparse(int source, int target, off_t size)
{
    if (ftruncate(target, size) < 0)
        return negative_errno();
    for (off_t from = 0; (from = lseek(source, from, SEEK_DATA)) >= 0;) {
        off_t end = lseek(source, from, SEEK_HOLE);
        if (end < 0)
            return negative_errno();
        for (off_t to = from; from < end;) {
            ssize_t count = copy_file_range(source, &from, target, &to, (size_t)(end - from), 0);
            if (count <= 0)
                return count < 0 ? negative_errno() : -EIO;
        }
    }
    return errno == ENXIO ? 0 : negative_errno();
}

int disk_create(int sandbox_directory, uint64_t size, struct error *err)
{
    size -= size % BLOCK_SIZE;
    autoclose int empty = open_template(size, err);
    if (empty < 0)
        return empty;
    autoclose int disk = openat(sandbox_directory, DISK_NAME, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int r = disk < 0 ? negative_errno() : copy_sparse(empty, disk, (off_t)size);
    return r < 0 ? fail(err, r, "create the sandbox's disk") : 0;
}

int disk_destroy(int sandbox_directory, struct error *err)
{
    if (unlinkat(sandbox_directory, DISK_NAME, 0) < 0 && errno != ENOENT)
        return fail_errno(err, "remove the sandbox's disk");
    return 0;
}
