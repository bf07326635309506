/* File requests that are over in one step. */
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "guest/describe.h"
#include "guest/file_call.h"
#include "guest/setup.h"

int operation_stat(struct channel *channel, struct reader *arguments, struct error *err)
{
    ACTING_SCOPE;
    struct file_call call;
    int r = file_call_read(arguments, &call, err);
    if (r == 0)
        r = file_call_enter(&call, err);
    return r < 0 ? r : describe_file(call.path, NULL, &channel->result, err);
}

int operation_make_directory(struct channel *channel, struct reader *arguments, struct error *err)
{
    ACTING_SCOPE;
    struct file_call call;
    int r = file_call_read(arguments, &call, err);
    uint32_t mode = get_u32(arguments);
    uint64_t mtime = get_u64(arguments);
    bool may_exist = get_u8(arguments);
    if (r < 0 || (r = check_arguments(arguments, err)) < 0 || (r = file_call_enter(&call, err)) < 0)
        return r;

    struct stat status;
    if (!may_exist && stat(call.path, &status) == 0 && S_ISDIR(status.st_mode))
        return refuse(err, -EEXIST, "directory '%s' already exists", call.path);
    r = make_directories(call.path, err);
    if (r < 0)
        return r;

    autoclose int directory = open_directory_at(AT_FDCWD, call.path);
    r = directory < 0 ? directory : set_mode_and_time(directory, mode, mtime);
    if (r < 0)
        return fail(err, r, "set up directory '%s'", call.path);
    return describe_file(call.path, NULL, &channel->result, err);
}

int operation_make_symlink(struct channel *channel, struct reader *arguments, struct error *err)
{
    ACTING_SCOPE;
    struct file_call call;
    int r = file_call_read(arguments, &call, err);
    const char *target = get_string(arguments);
    if (r < 0 || (r = check_arguments(arguments, err)) < 0 || (r = file_call_enter(&call, err)) < 0)
        return r;
    /* Checked before anything is replaced. */
    if (!*target || strlen(target) >= PATH_MAX)
        return refuse(err, -EINVAL, "a link needs a target of 1 to %d bytes", PATH_MAX - 1);

    r = make_parents(call.path, err);
    if (r < 0)
        return r;
    if ((unlink(call.path) < 0 && errno != ENOENT) || symlink(target, call.path) < 0)
        return fail_errno(err, "create link '%s'", call.path);
    return CHANNEL_DONE;
}

int operation_move(struct channel *channel, struct reader *arguments, struct error *err)
{
    ACTING_SCOPE;
    struct file_call call;
    char destination[PATH_MAX];
    int r = file_call_read(arguments, &call, err);
    const char *requested = get_string(arguments);
    if (r < 0 || (r = check_arguments(arguments, err)) < 0 ||
        (r = request_path(&call.account, requested, destination, err)) < 0 ||
        (r = file_call_enter(&call, err)) < 0)
        return r;

    struct stat status;
    if (lstat(call.path, &status) < 0 && errno == ENOENT)
        return refuse(err, -ENOENT, "path '%s' does not exist", call.path);
    r = make_parents(destination, err);
    if (r < 0)
        return r;
    if (rename(call.path, destination) < 0)
        return fail_errno(err, "move '%s' to '%s'", call.path, destination);
    return describe_file(destination, NULL, &channel->result, err);
}
