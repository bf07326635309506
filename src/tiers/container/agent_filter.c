#include "tiers/container/agent_filter.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <seccomp.h>
#include <sys/syscall.h>

/* clang-format off */
static const unsigned AGENT_CALLS[] = {
    /* The only ones that a built-in profile lacks. */
    SYS_clone3, SYS_sethostname,
    /* Starting, and the C library. */
    SYS_brk, SYS_execve, SYS_exit_group, SYS_futex, SYS_getrandom, SYS_madvise, SYS_mmap, SYS_mprotect, SYS_mremap,
    SYS_munmap, SYS_prlimit64, SYS_rseq, SYS_set_robust_list, SYS_set_tid_address, SYS_uname,
    /* Commands. */
    SYS_capget, SYS_capset, SYS_chdir, SYS_clone, SYS_getpgid, SYS_getpid, SYS_getppid, SYS_gettid,
    SYS_kill, SYS_prctl, SYS_rt_sigprocmask, SYS_rt_sigtimedwait, SYS_seccomp, SYS_setfsgid, SYS_setfsuid, SYS_setgid,
    SYS_setgroups, SYS_setsid, SYS_setuid, SYS_signalfd4, SYS_tgkill, SYS_wait4,
    /* Descriptors. */
    SYS_clock_gettime, SYS_close, SYS_close_range, SYS_dup3, SYS_fcntl, SYS_ioctl, SYS_lseek, SYS_pipe2, SYS_ppoll,
    SYS_read, SYS_restart_syscall, SYS_sendto, SYS_socketpair, SYS_write,
    /* Files. */
    SYS_fchmod, SYS_fchown, SYS_fsetxattr, SYS_fstat, SYS_getcwd, SYS_getdents64, SYS_getxattr, SYS_inotify_add_watch,
    SYS_inotify_init1, SYS_inotify_rm_watch, SYS_listxattr, SYS_mkdirat, SYS_newfstatat, SYS_openat, SYS_readlinkat,
    SYS_renameat, SYS_statfs, SYS_symlinkat, SYS_umask, SYS_unlinkat, SYS_utimensat,
#ifdef __x86_64__
    /* What the C library uses here in place of some of the above. */
    SYS_arch_prctl, SYS_dup2, SYS_getpgrp, SYS_mkdir, SYS_poll, SYS_readlink, SYS_rename, SYS_rmdir, SYS_symlink,
    SYS_unlink, SYS_vfork,
#endif
};
/* clang-format on */

enum {
    BEYOND_BUILTIN_COUNT = 2
};

_Static_assert(COUNT_OF(AGENT_CALLS) + 4 <= 96, "a profile leaves room for 96 instructions in front of it");

static void emit(struct buffer *program, struct sock_filter instruction)
{
    buffer_append(program, &instruction, sizeof(instruction));
}

void agent_filter_compose(const struct buffer *workload_filter, bool builtin, struct buffer *program)
{
    /* The kernel takes several times as long to compile the whole list. */
    const uint8_t count = builtin ? BEYOND_BUILTIN_COUNT : COUNT_OF(AGENT_CALLS);
    emit(program,
         (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, arch)));
    emit(program,
         (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, seccomp_arch_native(), 0, count + 2));
    emit(program, (struct sock_filter)BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)));
    for (uint8_t i = 0; i < count; i++)
        emit(program, (struct sock_filter)BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, AGENT_CALLS[i], count - 1 - i,
                                                   i == count - 1));
    emit(program, (struct sock_filter)BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
    buffer_append(program, workload_filter->data, workload_filter->length);
}
