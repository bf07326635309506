#include "policy/syscall_filter.h"

#include <linux/netlink.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "interpreter.h"
#include "policy/syscall_names.h"
#include "support.h"

#define ALLOW SCMP_ACT_ALLOW
#define DENY SCMP_ACT_ERRNO(EPERM)
#define ABSENT SCMP_ACT_ERRNO(ENOSYS)
#define NO_FAMILY SCMP_ACT_ERRNO(EAFNOSUPPORT)
#define HIGH_BITS 0xdeadbeef00000000ULL

static struct buffer programs[2];

static int compile_profiles(void **state)
{
    struct error err;
    int r = syscall_filter_builtin(SYSCALLS_DEFAULT, &programs[SYSCALLS_DEFAULT], &err);
    return r < 0 ? r : syscall_filter_builtin(SYSCALLS_STRICT, &programs[SYSCALLS_STRICT], &err);
}

static int free_profiles(void **state)
{
    buffer_free(&programs[SYSCALLS_DEFAULT]);
    buffer_free(&programs[SYSCALLS_STRICT]);
    return 0;
}

/* The kernel ignores the high half of each argument that the profiles test, and so must they. */
static void expect(const char *name, uint64_t first, uint64_t second, uint64_t third, uint32_t by_default,
                   uint32_t by_strict)
{
    int number = syscall_number(name);
    assert_true(number >= 0);
    for (size_t i = 0; i < 2 * COUNT_OF(programs); i++) {
        uint64_t high = i % 2 ? HIGH_BITS : 0;
        uint32_t action = run_native(&programs[i / 2], number, first | high, second | high, third | high);
        if (action != (i / 2 == SYSCALLS_DEFAULT ? by_default : by_strict))
            fail_msg("%s(%#lx, %#lx, %#lx) gave %#x in profile %zu", name, first | high, second | high,
                     third | high, action, i / 2);
    }
}

static void expect_all(const char *names, uint32_t by_default, uint32_t by_strict)
{
    autofree char *copy = strdup(names);
    for (char *rest = copy; rest;)
        expect(strsep(&rest, " "), 0, 0, 0, by_default, by_strict);
}

static void ordinary_calls_are_allowed(void **state)
{
    expect_all("read write openat close mmap execve exit_group futex rseq epoll_pwait statx faccessat2 wait4 "
               "getrandom memfd_create setresuid connect pidfd_open close_range seccomp fchmodat2 mseal",
               ALLOW, ALLOW);
}

static void calls_into_the_rest_of_the_kernel_are_denied(void **state)
{
    expect_all(
        "unshare setns mount umount2 pivot_root fsopen fsconfig fsmount fspick move_mount open_tree "
        "open_tree_attr mount_setattr bpf io_uring_setup io_uring_enter io_uring_register userfaultfd "
        "perf_event_open keyctl add_key request_key kexec_load kexec_file_load init_module "
        "finit_module delete_module open_by_handle_at fanotify_init reboot swapon acct syslog quotactl "
        "settimeofday clock_settime sethostname pidfd_getfd vmsplice move_pages listns",
        DENY, DENY);
}

static void strict_drops_what_computation_does_not_need(void **state)
{
    expect_all("ptrace process_vm_readv process_vm_writev msgget shmget semget mq_open chroot personality "
               "mbind set_mempolicy",
               ALLOW, DENY);
    expect("mknodat", 0, 0, S_IFCHR | 0600, ALLOW, DENY);
    expect("mknodat", 0, 0, S_IFBLK | 0600, ALLOW, DENY);
    expect("mknodat", 0, 0, S_IFIFO | 0600, ALLOW, ALLOW);
    for (int number = 0; number < 1024; number++)
        if (run_native(&programs[SYSCALLS_STRICT], number, 0, 0, 0) == ALLOW)
            assert_int_equal(run_native(&programs[SYSCALLS_DEFAULT], number, 0, 0, 0), ALLOW);
}

static void clone_makes_threads_but_no_namespaces(void **state)
{
    static const uint64_t namespaces[] = {CLONE_NEWNS,   CLONE_NEWCGROUP, CLONE_NEWUTS, CLONE_NEWIPC,
                                          CLONE_NEWUSER, CLONE_NEWPID,    CLONE_NEWNET};
    expect("clone", SIGCHLD, 0, 0, ALLOW, ALLOW);
    expect("clone", CLONE_VM | CLONE_FS | CLONE_FILES | CLONE_SIGHAND | CLONE_THREAD | CLONE_SETTLS, 0, 0,
           ALLOW, ALLOW);
    for (size_t i = 0; i < COUNT_OF(namespaces); i++)
        expect("clone", namespaces[i] | SIGCHLD, 0, 0, DENY, DENY);
    expect("clone3", 0, 0, 0, ABSENT, ABSENT);
}

static void only_ordinary_sockets_can_be_made(void **state)
{
    for (uint64_t family = 0; family < 64; family++) {
        bool internet = family == AF_INET || family == AF_INET6;
        for (uint64_t type = 0; type < 16; type++) {
            for (uint64_t protocol = 0; protocol <= IPPROTO_MPTCP; protocol++) {
                bool tcp = internet && type == SOCK_STREAM && (protocol == 0 || protocol == IPPROTO_TCP);
                bool datagram = internet && type == SOCK_DGRAM;
                bool udp = datagram && (protocol == 0 || protocol == IPPROTO_UDP);
                bool ping = datagram && (protocol == IPPROTO_ICMP || protocol == IPPROTO_ICMPV6);
                bool route = family == AF_NETLINK && protocol == NETLINK_ROUTE;
                bool plain = family == AF_UNIX || tcp || udp;
                expect("socket", family, type | (protocol % 2 ? 0 : SOCK_CLOEXEC | SOCK_NONBLOCK), protocol,
                       plain || ping || route ? ALLOW : NO_FAMILY, plain ? ALLOW : NO_FAMILY);
            }
        }
        uint32_t pair = family == AF_UNIX ? ALLOW : NO_FAMILY;
        expect("socketpair", family, SOCK_STREAM, 0, pair, pair);
    }
    expect("setsockopt", 3, IPPROTO_TCP, TCP_ULP, DENY, DENY);
    expect("setsockopt", 3, IPPROTO_TCP, TCP_NODELAY, ALLOW, ALLOW);
    expect("setsockopt", 3, SOL_SOCKET, TCP_ULP, ALLOW, ALLOW);
}

static void a_terminal_cannot_be_typed_into(void **state)
{
    expect("ioctl", 0, TIOCSTI, 0, DENY, DENY);
    expect("ioctl", 0, TIOCLINUX, 0, DENY, DENY);
    expect("ioctl", 0, TIOCGWINSZ, 0, ALLOW, ALLOW);
    expect("ioctl", 0, TIOCSCTTY, 0, ALLOW, ALLOW);
}

static void only_harmless_personalities_can_be_set(void **state)
{
    expect("personality", UINT32_MAX, 0, 0, ALLOW, DENY);
    expect("personality", ADDR_NO_RANDOMIZE, 0, 0, ALLOW, DENY);
    expect("personality", READ_IMPLIES_EXEC, 0, 0, DENY, DENY);
    expect("personality", MMAP_PAGE_ZERO, 0, 0, DENY, DENY);
}

static void unknown_calls_and_other_abis_get_nothing(void **state)
{
    static const uint32_t foreign[] = {AUDIT_ARCH_I386, AUDIT_ARCH_ARM, AUDIT_ARCH_X86_64,
                                       AUDIT_ARCH_AARCH64};
    const int x32_bit = 0x40000000;
    for (const struct buffer *program = programs; program < programs + COUNT_OF(programs); program++) {
        assert_int_equal(run_native(program, -1, 0, 0, 0), ABSENT);
        for (int number = 0; number < 1024; number++) {
            if (!syscall_is_known(number))
                assert_int_equal(run_native(program, number, 0, 0, 0), ABSENT);
            assert_int_equal(run_native(program, number | x32_bit, 0, 0, 0), ABSENT);
            for (size_t i = 0; i < COUNT_OF(foreign); i++) {
                struct seccomp_data call = {.nr = number, .arch = foreign[i]};
                if (call.arch != seccomp_arch_native())
                    assert_int_equal(run_filter(program, &call), SCMP_ACT_KILL_PROCESS);
            }
        }
    }
}

static void the_kernel_enforces_the_program_after_a_prefix(void **state)
{
    for (size_t i = 0; i < COUNT_OF(programs); i++) {
        autofree_buffer struct buffer code = {0};
        struct sock_filter prefix = BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args));
        buffer_append(&code, &prefix, sizeof(prefix));
        buffer_append(&code, programs[i].data, programs[i].length);
        struct sock_fprog filter = {(unsigned short)(code.length / sizeof(prefix)), (void *)code.data};

        pid_t child = fork();
        assert_true(child >= 0);
        if (child == 0) {
            bool loaded = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                          prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
            _exit(!(loaded && unshare(0) < 0 && errno == EPERM && socket(AF_UNIX, SOCK_STREAM, 0) >= 0));
        }
        int status;
        assert_int_equal(waitpid(child, &status, 0), child);
        assert_int_equal(status, 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ordinary_calls_are_allowed),
        cmocka_unit_test(calls_into_the_rest_of_the_kernel_are_denied),
        cmocka_unit_test(strict_drops_what_computation_does_not_need),
        cmocka_unit_test(clone_makes_threads_but_no_namespaces),
        cmocka_unit_test(only_ordinary_sockets_can_be_made),
        cmocka_unit_test(a_terminal_cannot_be_typed_into),
        cmocka_unit_test(only_harmless_personalities_can_be_set),
        cmocka_unit_test(unknown_calls_and_other_abis_get_nothing),
        cmocka_unit_test(the_kernel_enforces_the_program_after_a_prefix),
    };
    return cmocka_run_group_tests(tests, compile_profiles, free_profiles);
}
