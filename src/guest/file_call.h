/* What every file request shares. They run here, inside the sandbox and as one of its users, so no link that
 * the workload plants can lead them to anything that it could not reach itself. */
#pragma once

#include "guest/account.h"
#include "guest/channel.h"

struct file_call {
    struct account account;
    char path[PATH_MAX]; /* absolute */
};

/* Reads the user and the path that start the arguments. */
must_check int file_call_read(struct reader *arguments, struct file_call *ret_call, struct error *err);

/* Acts as the call's user. The agent's loop goes back to being itself when the `acting` scope ends. */
must_check int file_call_enter(const struct file_call *call, struct error *err);
void file_call_leave(const bool *scope);
#define ACTING_SCOPE __attribute__((cleanup(file_call_leave), unused)) const bool acting = true

/* Like mkdir -p, for an absolute path or for its parent. */
must_check int make_directories(const char *path, struct error *err);
must_check int make_parents(const char *path, struct error *err);

/* Applies those of the two that are not MODE_UNSET and MTIME_UNSET. */
must_check int set_mode_and_time(int fd, uint32_t mode, uint64_t mtime);

channel_operation operation_stat, operation_make_directory, operation_make_symlink, operation_move;
channel_operation operation_remove, operation_list_directory;
channel_operation operation_read_file, operation_write_file;
