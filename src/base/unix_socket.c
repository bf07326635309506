#include "base/unix_socket.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "base/error.h"
#include "base/text.h"

union fd_control {
    struct cmsghdr alignment;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static int open_socket(int directory, const char *name, int type, struct sockaddr_un *ret_address)
{
    ret_address->sun_family = AF_UNIX;
    if (!format_string(ret_address->sun_path, sizeof(ret_address->sun_path), "/proc/self/fd/%d/%s", directory,
                       name))
        return -ENAMETOOLONG;
    int fd = socket(AF_UNIX, type | SOCK_CLOEXEC, 0);
    return fd < 0 ? negative_errno() : fd;
}

int unix_listen_at(int directory, const char *name, int type, uid_t owner, gid_t group, mode_t mode)
{
    struct sockaddr_un address = {0};
    autoclose int fd = open_socket(directory, name, type, &address);
    if (fd < 0)
        return fd;
    if (unlinkat(directory, name, 0) < 0 && errno != ENOENT)
        return negative_errno();
    if (bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
        fchownat(directory, name, owner, group, AT_SYMLINK_NOFOLLOW) < 0 ||
        fchmodat(directory, name, mode, 0) < 0 || listen(fd, SOMAXCONN) < 0)
        return negative_errno();
    return move_fd(&fd);
}

int unix_connect_at(int directory, const char *name, int type)
{
    struct sockaddr_un address = {0};
    autoclose int fd = open_socket(directory, name, type, &address);
    if (fd < 0)
        return fd;
    if (connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0)
        return negative_errno();
    return move_fd(&fd);
}

int send_with_fd(int socket, const void *data, size_t size, int fd)
{
    union fd_control control = {0};
    struct iovec part = {.iov_base = (void *)data, .iov_len = size};
    struct msghdr message = {.msg_iov = &part, .msg_iovlen = 1};
    if (fd >= 0) {
        message.msg_control = control.bytes;
        message.msg_controllen = sizeof(control.bytes);
        struct cmsghdr *header = CMSG_FIRSTHDR(&message);
        header->cmsg_len = CMSG_LEN(sizeof(fd));
        header->cmsg_level = SOL_SOCKET;
        header->cmsg_type = SCM_RIGHTS;
        memcpy(CMSG_DATA(header), &fd, sizeof(fd));
    }
    return TEMP_FAILURE_RETRY(sendmsg(socket, &message, MSG_NOSIGNAL)) < 0 ? negative_errno() : 0;
}

ssize_t receive_with_fd(int socket, void *data, size_t size, int *ret_fd)
{
    union fd_control control = {0};
    struct iovec part = {.iov_base = data, .iov_len = size};
    /* CMSG_LEN, not CMSG_SPACE, whose padding has room for a second descriptor that would leak. */
    struct msghdr message = {.msg_iov = &part,
                             .msg_iovlen = 1,
                             .msg_control = control.bytes,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    ssize_t count = TEMP_FAILURE_RETRY(recvmsg(socket, &message, MSG_CMSG_CLOEXEC));
    if (count < 0)
        return negative_errno();

    autoclose int fd = -1;
    struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    if (header && header->cmsg_level == SOL_SOCKET && header->cmsg_type == SCM_RIGHTS &&
        header->cmsg_len == CMSG_LEN(sizeof(fd)))
        memcpy(&fd, CMSG_DATA(header), sizeof(fd));
    if (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC))
        return -EMSGSIZE;
    *ret_fd = move_fd(&fd);
    return count;
}
