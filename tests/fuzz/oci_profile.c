#include "policy/syscall_filter.h"

#include "../unit/policy/interpreter.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree_buffer struct buffer program = {0};
    struct error err;
    if (syscall_filter_from_oci("s.json", data, size, &program, &err) < 0)
        return 0;

    for (int number = 0; number < 512; number++) {
        struct seccomp_data foreign = {.nr = number, .arch = AUDIT_ARCH_I386};
        uint32_t action = run_native(&program, number, size, 0, 0) & SECCOMP_RET_ACTION_FULL;
        if (action == SECCOMP_RET_TRACE || action == SECCOMP_RET_USER_NOTIF ||
            run_filter(&program, &foreign) != SCMP_ACT_KILL_PROCESS)
            abort();
    }
    return 0;
}
