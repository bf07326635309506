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

int loop_attach(int file, bool read_only, struct loop_device *device, struct error *err)
{
    autoclose int control = open("/dev/loop-control", O_RDWR | O_CLOEXEC);
    if (control < 0)
        return fail_errno(err, "open /dev/loop-control");

    struct loop_config config = {.fd = (uint32_t)file, .block_size = 4096};
    config.info.lo_flags = LO_FLAGS_AUTOCLEAR | (read_only ? LO_FLAGS_READ_ONLY : 0);
    device->read_only = read_only;
    for (int attempt = 0; attempt < LOOP_ATTEMPTS; attempt++) {
        int number = ioctl(control, LOOP_CTL_GET_FREE);
        if (number < 0)
            return fail_errno(err, "find a free loop device");
        format_string(device->path, sizeof(device->path), "/dev/loop%d", number);
        autoclose int fd = open(device->path, O_RDWR | O_CLOEXEC);
        if (fd >= 0 && ioctl(fd, LOOP_CONFIGURE, &config) == 0) {
            device->fd = move_fd(&fd);
            return ioctl(device->fd, BLKRASET, READ_AHEAD_SECTORS) < 0
                       ? fail_errno(err, "set up %s", device->path)
                       : 0;
        }
        if (errno != EBUSY && errno != ENXIO && errno != ENOENT)
            break;
        (void)usleep((useconds_t)attempt * 10);
    }
    return fail_errno(err, "attach %s", device->path);
}

int ext4_mount(const struct loop_device *device, struct error *err)
{
    const char *path = device->path;
    /* A running sandbox's disk does not survive the host, so flushing it would only cost time. */
    static const char *const writable_flags[] = {"nobarrier", "noinit_itable", "no_prefetch_block_bitmaps",
                                                 NULL};
    static const char *const read_only_flags[] = {"ro", NULL};
    autoclose int context = fsopen("ext4", FSOPEN_CLOEXEC);
    if (context < 0 || fsconfig(context, FSCONFIG_SET_STRING, "source", path, 0) < 0 ||
        fsconfig(context, FSCONFIG_SET_STRING, "errors", "remount-ro", 0) < 0)
        return fail_errno(err, "prepare to mount %s", path);
    for (const char *const *flag = device->read_only ? read_only_flags : writable_flags; *flag; flag++)
        if (fsconfig(context, FSCONFIG_SET_FLAG, *flag, NULL, 0) < 0)
            return fail_errno(err, "set the mount option %s", *flag);
    if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
        return fail_errno(err, "mount %s", path);

    int mount = fsmount(context, FSMOUNT_CLOEXEC, MOUNT_ATTR_NODEV | MOUNT_ATTR_NOATIME);
    return mount < 0 ? fail_errno(err, "mount %s", path) : mount;
}
