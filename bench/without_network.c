/* Linked over a second build of berm, whose sandboxes then have only loopback: no routes, capture rule,
 * gateway sockets or certificates. It shows what the network adds to a start, and is never installed. */
#include <stdbool.h>

int __wrap_network_configure(void)
{
    return 0;
}

int __wrap_trust_install(void)
{
    return 0;
}

bool __wrap_network_is_ready(void)
{
    return true;
}

void __wrap_network_begin(void)
{
}

void __wrap_network_detach(void)
{
}
