/* Whatever the server sends, root gets only bounded numbers, and names that are one component of a path. */
#include <sys/param.h>

#include "launcher/requests.h"

#include "../unit/base/fixtures.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

#define require_name(field)                                                                     \
    require(strnlen(request.field, sizeof(request.field)) < sizeof(request.field) &&            \
            string_equal(spec.field, request.field) && spec.field[0] && spec.field[0] != '.' && \
            !strpbrk(spec.field, "/ ,:\n"))

#define require_limit(field)                                                           \
    require(spec.limits.field == request.field && request.field >= LIMITS_MIN.field && \
            request.field <= LIMITS_MAX.field)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct launcher_request request = {0};
    memcpy(&request, data, MIN(size, sizeof(request)));
    struct sandbox_spec spec = {0};
    struct error err;
    if (spec_from_request(&request, &spec, &err) < 0) {
        require(!spec.id[0]);
        return 0;
    }
    require_name(id);
    require_name(image_digest);
    require_name(policy);
    require_limit(millicpus);
    require_limit(processes);
    require_limit(memory_bytes);
    require_limit(disk_bytes);
    require_limit(lifetime_ms);
    require(request.isolation < ISOLATION_COUNT && (uint32_t)spec.syscalls <= SYSCALLS_CUSTOM);
    require(spec.allow_root == request.allow_root);
    return 0;
}
