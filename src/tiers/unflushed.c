#include "tiers/unflushed.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/log.h"
#include "tiers/disk.h"
#include "tiers/tier.h"

#define FOLDER MOUNTS_DIRECTORY "/unflushed"
#define LOWER FOLDER "/lower"
#define UPPER FOLDER "/upper"
#define WORK FOLDER "/work"
#define MERGED MOUNTS_DIRECTORY "/unflushed-view"

static bool mounted;

static int remove_one(const char *path, const struct stat *status, int kind, struct FTW *position)
{
    return remove(path);
}

/* An earlier launcher's overlay may live on in its keepers, which hold open files and need no names. */
void unflushed_probe(void)
{
    static const char *const folders[] = {FOLDER, LOWER, UPPER, WORK, MERGED};
    mounted = nftw(FOLDER, remove_one, 8, FTW_DEPTH | FTW_PHYS) == 0 || errno == ENOENT;
    for (size_t i = 0; mounted && i < COUNT_OF(folders); i++)
        mounted = mkdir(folders[i], 0700) == 0 || errno == EEXIST;
    mounted =
        mounted && mount("overlay", MERGED, "overlay", MS_NODEV | MS_NOSUID | MS_NOEXEC,
                         "lowerdir=" LOWER ",upperdir=" UPPER ",workdir=" WORK ",index=off,volatile") == 0;
    if (!mounted)
        log_line("each start will wait for the disk, as no overlay can be made here: %s", strerror(errno));
}

/* By paths, since a link cannot be made from a descriptor that was opened in another mount namespace. */
int unflushed_open(const char *sandbox_id, struct error *err)
{
    char disk[128], beneath[128], through[128];
    format_string(disk, sizeof(disk), SANDBOXES_DIRECTORY "/%s/" DISK_NAME, sandbox_id);
    format_string(beneath, sizeof(beneath), UPPER "/%s", sandbox_id);
    format_string(through, sizeof(through), MERGED "/%s", sandbox_id);
    if (mounted && link(disk, beneath) < 0)
        return fail_errno(err, "link %s", disk);
    autoclose int file = open(mounted ? through : disk, O_RDWR | O_CLOEXEC);
    int r = file < 0 ? fail_errno(err, "open %s", disk) : 0;
    unflushed_forget(sandbox_id);
    return r < 0 ? r : move_fd(&file);
}

/* Through the overlay, whose cache would otherwise keep the file alive. */
void unflushed_forget(const char *sandbox_id)
{
    char through[128];
    format_string(through, sizeof(through), MERGED "/%s", sandbox_id);
    (void)unlink(through);
}
