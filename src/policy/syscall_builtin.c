/* The `default` and `strict` profiles. A call that is not listed gives EPERM, or ENOSYS if it is unknown. */
#include "policy/syscall_filter.h"

#include <linux/netlink.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <sys/ioctl.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "policy/syscall_names.h"
#include "policy/syscall_rules.h"

struct call_group {
    const char *purpose;
    const char *names;
};

static const struct call_group COMMON_GROUPS[] = {
    {"descriptors", "close close_range dup dup2 dup3 fcntl flock ioctl pipe pipe2"},
    {"reading and writing",
     "read readv pread64 preadv preadv2 write writev pwrite64 pwritev pwritev2 lseek sendfile splice tee "
     "copy_file_range truncate ftruncate fallocate fadvise64 readahead fsync fdatasync sync_file_range sync "
     "syncfs"},
    {"paths",
     "open openat openat2 creat getdents getdents64 getcwd chdir fchdir mkdir mkdirat rmdir link linkat "
     "symlink symlinkat readlink readlinkat unlink unlinkat rename renameat renameat2"},
    {"file metadata",
     "stat lstat fstat newfstatat statx statfs fstatfs access faccessat faccessat2 umask chmod fchmod "
     "fchmodat fchmodat2 chown lchown fchown fchownat utime utimes futimesat utimensat"},
    {"extended attributes",
     "getxattr lgetxattr fgetxattr getxattrat setxattr lsetxattr fsetxattr setxattrat listxattr llistxattr "
     "flistxattr listxattrat removexattr lremovexattr fremovexattr removexattrat"},
    {"waiting for events",
     "select pselect6 poll ppoll epoll_create epoll_create1 epoll_ctl epoll_wait epoll_pwait epoll_pwait2 "
     "eventfd eventfd2 inotify_init inotify_init1 inotify_add_watch inotify_rm_watch"},
    {"memory", "brk mmap munmap mremap mprotect madvise msync mlock mlock2 munlock mlockall munlockall mseal "
               "memfd_create membarrier map_shadow_stack pkey_alloc pkey_free pkey_mprotect"},
    {"processes",
     "fork vfork execve execveat exit exit_group wait4 waitid pidfd_open getpid getppid gettid getpgid "
     "getpgrp setpgid getsid setsid prctl arch_prctl getrlimit setrlimit prlimit64 getrusage"},
    {"threads", "futex futex_wait futex_waitv futex_wake futex_requeue set_robust_list set_tid_address rseq"},
    {"scheduling",
     "sched_yield sched_getaffinity sched_setaffinity sched_getparam sched_setparam sched_getscheduler "
     "sched_setscheduler sched_getattr sched_setattr sched_get_priority_min sched_get_priority_max "
     "sched_rr_get_interval getpriority setpriority getcpu"},
    {"signals", "kill tkill tgkill pidfd_send_signal rt_sigaction rt_sigprocmask rt_sigreturn rt_sigpending "
                "rt_sigsuspend rt_sigtimedwait rt_sigqueueinfo rt_tgsigqueueinfo sigaltstack signalfd "
                "signalfd4 pause restart_syscall"},
    {"time", "time times gettimeofday clock_gettime clock_getres nanosleep clock_nanosleep alarm getitimer "
             "setitimer timer_create timer_delete timer_gettime timer_settime timer_getoverrun "
             "timerfd_create timerfd_gettime timerfd_settime"},
    {"identity", "getuid geteuid getresuid getgid getegid getresgid getgroups setuid setreuid setresuid "
                 "setfsuid setgid setregid setresgid setfsgid setgroups capget capset"},
    {"sockets", "bind listen accept accept4 connect shutdown getsockname getpeername getsockopt setsockopt "
                "sendto sendmsg sendmmsg recvfrom recvmsg recvmmsg"},
    {"facts about the system", "uname sysinfo getrandom"},
    {"giving up rights", "seccomp landlock_create_ruleset landlock_add_rule landlock_restrict_self"},
#ifdef __x86_64__
    {"calls that the kernel inserts when the host traces a program", "uretprobe uprobe"},
#endif
};

static const struct call_group DEFAULT_ONLY_GROUPS[] = {
    {"debugging", "ptrace process_vm_readv process_vm_writev get_robust_list"},
    {"System V IPC", "shmget shmat shmdt shmctl semget semop semtimedop semctl msgget msgsnd msgrcv msgctl"},
    {"message queues", "mq_open mq_unlink mq_timedsend mq_timedreceive mq_notify mq_getsetattr"},
    {"tuning", "get_mempolicy set_mempolicy set_mempolicy_home_node mbind mincore ioprio_get ioprio_set"},
    {"system tools", "chroot mknod mknodat name_to_handle_at"},
};

/* Callers of these fall back to an older call, but only on ENOSYS. clone3 keeps its flags in memory, where
 * a filter cannot see them. */
static const struct call_group ABSENT_GROUP = {
    "calls with a fallback", "clone3 statmount listmount file_getattr file_setattr io_setup"};

#define NAMESPACE_FLAGS                                                                           \
    (CLONE_NEWNS | CLONE_NEWCGROUP | CLONE_NEWUTS | CLONE_NEWIPC | CLONE_NEWUSER | CLONE_NEWPID | \
     CLONE_NEWNET)
#define HARMLESS_PERSONALITIES (PER_LINUX32 | UNAME26 | ADDR_NO_RANDOMIZE)
#define SOCKET_TYPE_MASK 0xf

/* The kernel reads only the low half of these arguments, so the high half must not sway a rule. */
#define BITS_ARE(index, mask, value)                           \
    {                                                          \
        (index), SCMP_CMP_MASKED_EQ, (uint32_t)(mask), (value) \
    }
#define INT_IS(index, value) BITS_ARE(index, UINT32_MAX, value)

/* AF_INET and AF_INET6 differ in one bit. The type matters because with protocol 0 it alone can select SCTP,
 * DCCP or a packet socket. */
#define INTERNET(type, protocol) \
    BITS_ARE(0, ~(AF_INET ^ AF_INET6), AF_INET), BITS_ARE(1, SOCKET_TYPE_MASK, type), INT_IS(2, protocol)

#define IS_NULL(index)                    \
    {                                     \
        .arg = (index), .op = SCMP_CMP_EQ \
    }
#define IS_GIVEN(index)                   \
    {                                     \
        .arg = (index), .op = SCMP_CMP_NE \
    }

#define DENY SCMP_ACT_ERRNO(EPERM)
#define PRETEND SCMP_ACT_ERRNO(0)

struct argument_rule {
    const char *name;
    uint32_t action;
    struct scmp_arg_cmp conditions[3];
};

static const struct argument_rule COMMON_RULES[] = {
    {"clone", SCMP_ACT_ALLOW, {BITS_ARE(0, NAMESPACE_FLAGS, 0)}},
    {"ioctl", DENY, {INT_IS(1, TIOCSTI)}},
    {"ioctl", DENY, {INT_IS(1, TIOCLINUX)}},
    {"socketpair", SCMP_ACT_ALLOW, {INT_IS(0, AF_UNIX)}},
    {"socket", SCMP_ACT_ALLOW, {INT_IS(0, AF_UNIX)}},
    {"socket", SCMP_ACT_ALLOW, {INTERNET(SOCK_STREAM, 0)}},
    {"socket", SCMP_ACT_ALLOW, {INTERNET(SOCK_STREAM, IPPROTO_TCP)}},
    {"socket", SCMP_ACT_ALLOW, {INTERNET(SOCK_DGRAM, 0)}},
    {"socket", SCMP_ACT_ALLOW, {INTERNET(SOCK_DGRAM, IPPROTO_UDP)}},
    /* This would put another protocol, such as the kernel's TLS, on top of a TCP socket. */
    {"setsockopt", DENY, {INT_IS(1, IPPROTO_TCP), INT_IS(2, TCP_ULP)}},
    /* Under any core limit but the sandbox's one byte, a crash starts the host's crash handler, as root.
     * Programs that turn cores off stop if that fails, so it seems to work unless it owes them an answer. */
    {"setrlimit", PRETEND, {INT_IS(0, RLIMIT_CORE)}},
    {"prlimit64", PRETEND, {INT_IS(1, RLIMIT_CORE), IS_GIVEN(2), IS_NULL(3)}},
    {"prlimit64", DENY, {INT_IS(1, RLIMIT_CORE), IS_GIVEN(2), IS_GIVEN(3)}},
};

static const struct argument_rule STRICT_ONLY_RULES[] = {
    {"mknod", SCMP_ACT_ALLOW, {BITS_ARE(1, S_IFMT, S_IFIFO)}},
    {"mknodat", SCMP_ACT_ALLOW, {BITS_ARE(2, S_IFMT, S_IFIFO)}},
};

static const struct argument_rule DEFAULT_ONLY_RULES[] = {
    {"socket", SCMP_ACT_ALLOW, {INTERNET(SOCK_DGRAM, IPPROTO_ICMP)}},
    {"socket", SCMP_ACT_ALLOW, {INTERNET(SOCK_DGRAM, IPPROTO_ICMPV6)}},
    {"socket", SCMP_ACT_ALLOW, {INT_IS(0, AF_NETLINK), INT_IS(2, NETLINK_ROUTE)}},
    {"personality", SCMP_ACT_ALLOW, {BITS_ARE(0, ~HARMLESS_PERSONALITIES, 0)}},
    {"personality", SCMP_ACT_ALLOW, {INT_IS(0, UINT32_MAX)}}, /* only asks */
};

static int set_groups(struct syscall_rules *rules, const struct call_group *groups, size_t count,
                      uint32_t action, struct error *err)
{
    for (const struct call_group *group = groups; group < groups + count; group++) {
        for (const char *next = group->names; *next; next += strspn(next, " ")) {
            char name[NAME_SIZE];
            size_t length = strcspn(next, " ");
            format_string(name, sizeof(name), "%.*s", (int)length, next);
            next += length;

            int number = syscall_number(name);
            if (number == -ENOSYS)
                continue;
            if (number < 0 || number >= SYSCALL_NUMBER_COUNT)
                return refuse(err, -ENOTSUP, "libseccomp does not know %s (%s); upgrade it", name,
                              group->purpose);
            rules->unmatched[number] = action;
        }
    }
    return 0;
}

static int add_rules(struct syscall_rules *rules, const struct argument_rule *table, size_t count,
                     struct error *err)
{
    for (const struct argument_rule *entry = table; entry < table + count; entry++) {
        struct syscall_rule rule = {.number = syscall_number(entry->name), .action = entry->action};
        if (rule.number == -ENOSYS)
            continue;
        for (size_t i = 0; i < COUNT_OF(entry->conditions) && entry->conditions[i].op; i++)
            rule.conditions[rule.condition_count++] = entry->conditions[i];
        int r = syscall_rules_add(rules, &rule, err);
        if (r < 0)
            return r;
    }
    return 0;
}

int syscall_filter_builtin(enum syscall_profile profile, struct buffer *program, struct error *err)
{
    if (profile != SYSCALLS_DEFAULT && profile != SYSCALLS_STRICT)
        return refuse(err, -EINVAL, "not a built-in system call profile");

    autofree_rules struct syscall_rules rules = {0};
    for (int number = 0; number < SYSCALL_NUMBER_COUNT; number++)
        rules.unmatched[number] = syscall_is_known(number) ? DENY : SCMP_ACT_ERRNO(ENOSYS);
    /* As from a kernel built without the family. sudo and PAM stop if their audit socket gives EPERM. */
    rules.unmatched[SCMP_SYS(socket)] = SCMP_ACT_ERRNO(EAFNOSUPPORT);
    rules.unmatched[SCMP_SYS(socketpair)] = SCMP_ACT_ERRNO(EAFNOSUPPORT);

    int r = set_groups(&rules, &ABSENT_GROUP, 1, SCMP_ACT_ERRNO(ENOSYS), err);
    if (r >= 0)
        r = set_groups(&rules, COMMON_GROUPS, COUNT_OF(COMMON_GROUPS), SCMP_ACT_ALLOW, err);
    if (r >= 0)
        r = add_rules(&rules, COMMON_RULES, COUNT_OF(COMMON_RULES), err);
    if (r >= 0 && profile == SYSCALLS_STRICT)
        r = add_rules(&rules, STRICT_ONLY_RULES, COUNT_OF(STRICT_ONLY_RULES), err);
    if (r >= 0 && profile == SYSCALLS_DEFAULT)
        r = set_groups(&rules, DEFAULT_ONLY_GROUPS, COUNT_OF(DEFAULT_ONLY_GROUPS), SCMP_ACT_ALLOW, err);
    if (r >= 0 && profile == SYSCALLS_DEFAULT)
        r = add_rules(&rules, DEFAULT_ONLY_RULES, COUNT_OF(DEFAULT_ONLY_RULES), err);
    return r < 0 ? r : syscall_rules_compile(&rules, program, err);
}
