#include <sys/wait.h>

#include "base/unix_socket.h"

#include "support.h"

static struct scratch scratch;

static int count_open_fds(void)
{
    int count = 0;
    for (int fd = 0; fd < 256; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static void test_a_file_is_read_only_up_to_its_limit(void **state)
{
    autofree_buffer struct buffer contents = {0};
    scratch_write(&scratch, "five", "12345");
    assert_int_equal(read_file_at(scratch.fd, "five", 5, &contents), 0);
    assert_string_equal(buffer_string(&contents), "12345");
    assert_int_equal(read_file_at(scratch.fd, "five", 4, &contents), -EFBIG);
    assert_int_equal(read_file_at(AT_FDCWD, "/dev/zero", 100000, &contents), -EFBIG);
    assert_true(contents.length < 200000);
}

static void test_a_fifo_does_not_hang_its_reader(void **state)
{
    autofree_buffer struct buffer contents = {0};
    assert_int_equal(mkfifoat(scratch.fd, "fifo", 0600), 0);
    assert_int_equal(read_file_at(scratch.fd, "fifo", 10, &contents), 0);
    assert_int_equal(contents.length, 0);
}

static void test_creating_a_file_follows_no_link(void **state)
{
    assert_int_equal(symlinkat("target", scratch.fd, "link"), 0);
    assert_int_equal(create_file_at(scratch.fd, "link", 0600, "x", 1), -EEXIST);
    assert_int_equal(create_file_at(scratch.fd, "target", 0600, "x", 1), 0);
}

static void test_only_listed_descriptors_stay_open(void **state)
{
    pid_t child = fork();
    if (child == 0) {
        for (int fd = 3; fd < 20; fd++)
            require(dup2(STDERR_FILENO, fd) == fd);
        const int keep[] = {9, -1, 3, 10, 9};
        require(close_other_fds(keep, COUNT_OF(keep)) == 0);
        for (int fd = STDERR_FILENO; fd < 20; fd++)
            require((fcntl(fd, F_GETFD) >= 0) == (fd <= 3 || fd == 9 || fd == 10));
        _exit(0);
    }
    int status;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static void test_a_message_carries_a_descriptor(void **state)
{
    autoclose int listener = unix_listen_at(scratch.fd, "socket", SOCK_SEQPACKET, getuid(), getgid(), 0640);
    autoclose int sender = unix_connect_at(scratch.fd, "socket", SOCK_SEQPACKET);
    assert_true(listener >= 0 && sender >= 0);
    autoclose int receiver = accept(listener, NULL, NULL);
    autoclose int fd = -1;
    char text[4];
    assert_int_equal(send_with_fd(sender, "abcd", 4, scratch.fd), 0);
    assert_int_equal(receive_with_fd(receiver, text, sizeof(text), &fd), 4);
    assert_int_equal(fcntl(fd, F_GETFD), FD_CLOEXEC);

    struct stat status;
    assert_int_equal(fstatat(fd, "socket", &status, 0), 0);
    assert_int_equal(status.st_mode, S_IFSOCK | 0640);
}

static void test_a_refused_message_leaks_no_descriptor(void **state)
{
    autoclose int sender = -1, receiver = -1;
    open_pair(SOCK_SEQPACKET, &sender, &receiver);
    assert_int_equal(send_with_fd(sender, "too long", 8, scratch.fd), 0);

    const int two[] = {scratch.fd, scratch.fd};
    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(two))];
    } control = {
        .header = {.cmsg_len = CMSG_LEN(sizeof(two)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    memcpy(control.bytes + CMSG_LEN(0), two, sizeof(two));
    char text[4] = "abc";
    struct msghdr message = {.msg_iov = &(struct iovec){text, sizeof(text)},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    assert_int_equal(sendmsg(sender, &message, 0), sizeof(text));

    int before = count_open_fds(), fd = -1;
    for (int i = 0; i < 2; i++)
        assert_int_equal(receive_with_fd(receiver, text, sizeof(text), &fd), -EMSGSIZE);
    assert_int_equal(count_open_fds(), before);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_file_is_read_only_up_to_its_limit),
        cmocka_unit_test(test_a_fifo_does_not_hang_its_reader),
        cmocka_unit_test(test_creating_a_file_follows_no_link),
        cmocka_unit_test(test_only_listed_descriptors_stay_open),
        cmocka_unit_test(test_a_message_carries_a_descriptor),
        cmocka_unit_test(test_a_refused_message_leaks_no_descriptor),
    };
    scratch_create(&scratch);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    scratch_remove(&scratch);
    return failures;
}
