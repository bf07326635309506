#include "policy/syscall_names.h"

#include <seccomp.h>

#include "base/text.h"

#if !(defined(__x86_64__) || defined(__aarch64__)) || !defined(__LP64__)
#error "system call profiles are written for x86-64 and arm64"
#endif

/* Calls that a supported libseccomp may not know. From 424 on, both architectures share one numbering. */
static const struct {
    const char *name;
    int number;
} RECENT_CALLS[] = {
#ifdef __x86_64__
    {"uretprobe", 335},         {"uprobe", 336},
#endif
    {"cachestat", 451},         {"fchmodat2", 452},        {"map_shadow_stack", 453},
    {"futex_wake", 454},        {"futex_wait", 455},       {"futex_requeue", 456},
    {"statmount", 457},         {"listmount", 458},        {"lsm_get_self_attr", 459},
    {"lsm_set_self_attr", 460}, {"lsm_list_modules", 461}, {"mseal", 462},
    {"setxattrat", 463},        {"getxattrat", 464},       {"listxattrat", 465},
    {"removexattrat", 466},     {"open_tree_attr", 467},   {"file_getattr", 468},
    {"file_setattr", 469},      {"listns", 470},
};

int syscall_number(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(RECENT_CALLS); i++)
        if (string_equal(name, RECENT_CALLS[i].name))
            return RECENT_CALLS[i].number;
    int number = seccomp_syscall_resolve_name(name);
    return number == __NR_SCMP_ERROR ? -ENOENT : number < 0 ? -ENOSYS : number;
}

bool syscall_is_known(int number)
{
    if (number > RECENT_CALLS[COUNT_OF(RECENT_CALLS) - 1].number)
        return false;
    for (size_t i = 0; i < COUNT_OF(RECENT_CALLS); i++)
        if (number == RECENT_CALLS[i].number)
            return true;
    autofree char *name = seccomp_syscall_resolve_num_arch(SCMP_ARCH_NATIVE, number);
    return name != NULL;
}
