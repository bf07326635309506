#include "policy/confine.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "policy/syscall_filter.h"

int confine_self(struct error *err)
{
    autofree_buffer struct buffer filter = {0};
    int r = syscall_filter_builtin(SYSCALLS_DEFAULT, &filter, err);
    if (r < 0)
        return r;
    struct sock_fprog program = {.len = (unsigned short)(filter.length / sizeof(struct sock_filter)),
                                 .filter = (struct sock_filter *)filter.data};
    if (setrlimit(RLIMIT_CORE, &(struct rlimit){0}) < 0 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program, 0, 0) < 0)
        return fail_errno(err, "confine this process");
#ifndef __SANITIZE_ADDRESS__ /* whose check for leaks traces the process */
    if (prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        return fail_errno(err, "hide this process's memory");
#endif
    return 0;
}
