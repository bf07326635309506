#include "tiers/container/devices.h"

#include <fcntl.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/file.h"

static int fill(int folder)
{
    static const struct {
        const char *name;
        unsigned major, minor;
    } devices[] = {{"null", 1, 3},   {"zero", 1, 5},    {"full", 1, 7},
                   {"random", 1, 8}, {"urandom", 1, 9}, {"tty", 5, 0}};
    static const char *const links[][2] = {
        {"fd", "/proc/self/fd"},       {"stdin", "/proc/self/fd/0"}, {"stdout", "/proc/self/fd/1"},
        {"stderr", "/proc/self/fd/2"}, {"ptmx", "pts/ptmx"},
    };
    for (size_t i = 0; i < COUNT_OF(devices); i++)
        if (mknodat(folder, devices[i].name, S_IFCHR, makedev(devices[i].major, devices[i].minor)) < 0 ||
            fchmodat(folder, devices[i].name, 0666, 0) < 0)
            return negative_errno();
    for (size_t i = 0; i < COUNT_OF(links); i++)
        if (symlinkat(links[i][1], folder, links[i][0]) < 0)
            return negative_errno();
    return mkdirat(folder, "pts", 0755) < 0 || mkdirat(folder, "shm", 0755) < 0 ? negative_errno() : 0;
}

int devices_mount(const char *target, struct error *err)
{
    const unsigned long flags = MS_NOSUID | MS_NOEXEC;
    if (mount("tmpfs", target, "tmpfs", flags, "mode=755,size=64k") < 0)
        return fail_errno(err, "mount the sandboxes' /dev");
    autoclose int folder = open_directory_at(AT_FDCWD, target);
    int r = folder < 0 ? folder : fill(folder);
    if (r == 0 && mount(NULL, target, NULL, MS_REMOUNT | MS_RDONLY | flags, NULL) < 0)
        r = negative_errno();
    return r < 0 ? fail(err, r, "fill the sandboxes' /dev") : 0;
}
