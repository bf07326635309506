#include "tiers/unflushed.h"

#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>

#include "base/log.h"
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
    mounted = mounted && mount("overlay", MERGED, "overlay", MS_NODEV | MS_NOSUID | MS_NOEXEC,
                               "lowerdir=" LOWER ",upperdir=" UPPER ",workdir=" WORK ",index=off,volatile") == 0;
    if (!mounted)
        log_line("each start will wait for the disk, as no overlay can be made here: %s", strerror(errno));
}

int unflushed_open(int directory, const char *name, const char *unique, struct error *err)
{
    char beneath[PATH_MAX];
    char path[PATH_MAX];
    format_string(beneath, sizeof(beneath), UPPER "/%s", unique);
    format_string(path, sizeof(path), MERGED "/%s", unique);
    /* The second name goes at once, and through the overlay, whose cache would otherwise keep the file alive. */
    bool linked = mounted && linkat(directory, name, AT_FDCWD, beneath, 0) == 0;
    autoclose int file = openat(linked ? AT_FDCWD : directory, linked ? path : name, O_RDWR | O_CLOEXEC);
    if (file < 0 || (linked && unlink(path) < 0)) {
        int r = fail_errno(err, "open the sandbox's disk");
        (void)unlink(beneath);
        return r;
    }
    return move_fd(&file);
}
