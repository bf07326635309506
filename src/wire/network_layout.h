/* The addresses within a sandbox's network namespace, in host byte order. They lie in 198.18.0.0/15, which is
 * set aside for benchmarks and so is not in use as anybody's private network. Sandboxes keep them for life.
 */
#pragma once

#define GUEST_ADDRESS 0xc6120001U   /* 198.18.0.1 */
#define GATEWAY_ADDRESS 0xc6120002U /* 198.18.0.2 */
#define GATEWAY_ADDRESS_TEXT "198.18.0.2"
#define FIRST_SYNTHETIC_ADDRESS 0xc6130001U /* 198.19.0.1 stands for the first name that is looked up */

enum {
    /* All outbound TCP lands here, with its destination intact. The one port that the guest cannot bind. */
    GATEWAY_CAPTURE_PORT = 1,
    GATEWAY_DNS_PORT = 53,
};
