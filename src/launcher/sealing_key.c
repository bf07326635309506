#include "launcher/sealing_key.h"

#include <fcntl.h>
#include <stdint.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/paths.h"
#include "base/random.h"
#include "base/text.h"
#include "wire/gateway_protocol.h"

static int write_key(int file)
{
    uint8_t key[SEALING_KEY_SIZE];
    random_bytes(key, sizeof(key));
    int r = write_all(file, key, sizeof(key));
    explicit_bzero(key, sizeof(key));
    return r == 0 && fsync(file) < 0 ? negative_errno() : r;
}

/* The key gets its name only when it is whole and on the disk, and never replaces one. */
static int create_key(void)
{
    char draft[PATH_MAX];
    if (!format_string(draft, sizeof(draft), "%s/." SEALING_KEY_NAME ".XXXXXX", config_directory()))
        return -ENAMETOOLONG;
    if (mkdir(config_directory(), 0755) < 0 && errno != EEXIST)
        return negative_errno();
    autoclose int folder = open(config_directory(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    autoclose int file = folder < 0 ? -1 : mkostemp(draft, O_CLOEXEC);
    if (file < 0)
        return negative_errno();
    int r = write_key(file);
    if (r == 0 && linkat(AT_FDCWD, draft, folder, SEALING_KEY_NAME, 0) < 0 && errno != EEXIST)
        r = negative_errno();
    (void)unlink(draft);
    return r == 0 && fsync(folder) < 0 ? negative_errno() : r;
}

int sealing_key_open(struct error *err)
{
    char path[PATH_MAX];
    if (!format_string(path, sizeof(path), "%s/" SEALING_KEY_NAME, config_directory()))
        return fail(err, -ENAMETOOLONG, "open " SEALING_KEY_NAME);
    int r = access(path, F_OK) < 0 && errno == ENOENT ? create_key() : 0;
    if (r < 0)
        return fail(err, r, "create %s", path);

    struct stat status;
    autoclose int key = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    if (key < 0 || fstat(key, &status) < 0)
        return fail_errno(err, "open %s", path);
    if (!S_ISREG(status.st_mode) || status.st_size != SEALING_KEY_SIZE)
        return refuse(err, -EINVAL, "%s must be a file of %d bytes; restore it from a backup", path,
                      SEALING_KEY_SIZE);
    if (status.st_uid != 0 || (status.st_mode & (S_IRWXG | S_IRWXO)))
        return refuse(err, -EPERM, "%s must belong to root, and be closed to everybody else (mode 0600)",
                      path);
    return move_fd(&key);
}
