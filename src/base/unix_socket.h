/* Unix sockets named relative to a directory, so that the directory's path may have any length. */
#pragma once

#include <stddef.h>
#include <sys/types.h>

#include "base/scope.h"

/* Each returns a descriptor or a negative errno. `type` is socket(2)'s, and may include SOCK_NONBLOCK. */

/* Replaces any socket of that name. The new one has its owner and mode before it accepts anyone. */
must_check int unix_listen_at(int directory, const char *name, int type, uid_t owner, gid_t group,
                              mode_t mode);
must_check int unix_connect_at(int directory, const char *name, int type);

/* Sends one message, with `fd` attached unless it is negative. */
must_check int send_with_fd(int socket, const void *data, size_t size, int fd);

/* Returns the message's size, 0 at the end, or a negative errno; -EMSGSIZE if it did not fit.
 * `ret_fd` gets the attached descriptor or -1. */
must_check ssize_t receive_with_fd(int socket, void *data, size_t size, int *ret_fd);
