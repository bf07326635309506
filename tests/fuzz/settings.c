#include "policy/settings.h"

#include "base/text.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct settings settings;
    struct error err;
    if (settings_parse("berm.yaml", data, size, &settings, &err) < 0) {
        if (!after_prefix(err.message, "berm.yaml:"))
            abort();
        return 0;
    }
    sa_family_t family = settings.listen.socket_address.ss_family;
    if (family != AF_INET && family != AF_INET6)
        abort();
    if (!settings.tls.certificate[0] != !settings.tls.key[0])
        abort();
    for (size_t i = 0; i < settings.upstream.dns_count; i++)
        if (!settings.upstream.dns[i].host.is_address || settings.upstream.dns[i].port == 0)
            abort();
    return 0;
}
