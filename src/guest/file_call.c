#include "guest/file_call.h"

#include <libgen.h>
#include <sys/stat.h>

#include "guest/setup.h"

int file_call_read(struct reader *arguments, struct file_call *ret_call, struct error *err)
{
    const char *user = get_string(arguments);
    const char *path = get_string(arguments);
    int r = check_arguments(arguments, err);
    if (r == 0)
        r = request_account(user, &ret_call->account, err);
    return r < 0 ? r : request_path(&ret_call->account, path, ret_call->path, err);
}

int file_call_enter(const struct file_call *call, struct error *err)
{
    /* Where the user could use sudo anyway, permissions do not stand in the way, as in E2B. */
    return act_as(&call->account, root_allowed(), err);
}

void file_call_leave(const bool *scope)
{
    act_as_agent();
}

int make_directories(const char *path, struct error *err)
{
    struct stat status;
    if (stat(path, &status) == 0)
        return S_ISDIR(status.st_mode) ? 0 : refuse(err, -ENOTDIR, "path '%s' is not a directory", path);

    char partial[PATH_MAX];
    if (!copy_string(partial, sizeof(partial), path))
        return fail(err, -ENAMETOOLONG, "create a directory");
    for (char *end = partial; *end;) {
        end += 1 + strcspn(end + 1, "/");
        char separator = *end;
        *end = 0;
        if (mkdir(partial, 0755) < 0 && errno != EEXIST)
            return fail_errno(err, "create directory '%s'", partial);
        *end = separator;
    }
    return 0;
}

int make_parents(const char *path, struct error *err)
{
    char parent[PATH_MAX];
    copy_string(parent, sizeof(parent), path);
    return make_directories(dirname(parent), err);
}

int set_mode_and_time(int fd, uint32_t mode, uint64_t mtime)
{
    const struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = (time_t)mtime}};
    if ((mode != MODE_UNSET && fchmod(fd, mode & ALLPERMS) < 0) ||
        (mtime != MTIME_UNSET && futimens(fd, times) < 0))
        return negative_errno();
    return 0;
}
