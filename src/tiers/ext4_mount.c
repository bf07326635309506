#include "tiers/ext4_mount.h"

#include <fcntl.h>
#include <linux/loop.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "base/text.h"

enum {
    /* Another start may take the free device first. */
    LOOP_ATTEMPTS = 1000,
    /* A page fault reads this far around itself. With the megabytes that newer kernels choose, a workload at
     * its memory limit evicts and rereads its own code for many seconds before it is killed. The file beneath
     * has a read-ahead of its own. */
    READ_AHEAD_SECTORS = 256,
};

static int attach_loop(int file, bool read_only, char *ret_path, size_t path_size, struct error *err)
{
    autoclose int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    if (control < 0)
        return fail_errno(err, "open /dev/loop-control");

    struct loop_config config = {.fd = (uint32_t)file, .block_size = 4096};
    config.info.lo_flags = LO_FLAGS_AUTOCLEAR | (read_only ? LO_FLAGS_READ_ONLY : 0);
    for (int attempt = 0; attempt < LOOP_ATTEMPTS; attempt++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        if (number < 0)
            return fail_errno(err, "find a free loop device");
        format_string(ret_path, path_size, "/dev/loop%d", number);
        autoclose int device = open(ret_path, O_RDWR | O_CLOEXEC);
        if (device >= 0 && ioctl(device, LOOP_CONFIGURE, &config) == 0)
            return ioctl(device, BLKRASET, READ_AHEAD_SECTORS) < 0 ? fail_errno(err, "set up %s", ret_path)
                                                                   : move_fd(&device);
        if (errno != EBUSY && errno != ENXIO && errno != ENOENT)
            break;
        (void)usleep((useconds_t)attempt * 10);
    }
    return fail_errno(err, "attach %s", ret_path);
}

int ext4_mount_file(int file, bool read_only, struct error *err)
{
    char path[32];
    autoclose int device = attach_loop(file, read_only, path, sizeof(path), err);
    if (device < 0)
        return device;

    /* A running sandbox's disk does not survive the host, so flushing it would only cost time. */
    static const char *const writable_flags[] = {"nobarrier", "noauto_da_alloc", "noinit_itable",
                                                 "no_prefetch_block_bitmaps", NULL};
    static const char *const read_only_flags[] = {"ro", NULL};
    autoclose int context = fsopen("ext4", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", path, 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_STRING, "errors", "remount-ro", 0) < 0)
        return fail_errno(err, "prepare to mount %s", path);
    for (const char *const *flag = read_only ? read_only_flags : writable_flags; *flag; flag++)
        if (fsconfig(context, FSCONFIG_SET_FLAG, *flag, NULL, 0) < 0)
            return fail_errno(err, "set the mount option %s", *flag);
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return fail_errno(err, "mount %s", path);

    int mount = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOATIME);
    return mount < 0 ? fail_errno(err, "mount %s", path) : mount;
}
