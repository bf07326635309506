/* In iproute2's words:
 *
 *   ip link set lo up
 *   ip address add GUEST/32 dev lo
 *   ip route add local GATEWAY dev lo src GUEST table local
 *   ip route add local default dev lo src GUEST table 100
 *   ip rule add ipproto tcp table 100
 *
 * Whatever is not TCP has no route out, and so fails in the call that sends it. */
#include "tiers/network_routes.h"

#include <linux/fib_rules.h>
#include <linux/rtnetlink.h>
#include <net/if.h>
#include <netinet/in.h>

#include "tiers/netlink.h"
#include "wire/network_layout.h"

enum {
    LOOPBACK_INDEX = 1,
    TCP_TABLE = 100,
    CREATE = NLM_F_CREATE | NLM_F_EXCL,
};

static void add_guest_address(struct netlink_batch *batch)
{
    const struct ifinfomsg link = {.ifi_index = LOOPBACK_INDEX, .ifi_flags = IFF_UP, .ifi_change = IFF_UP};
    netlink_add(batch, RTM_SETLINK, 0, &link, sizeof(link));
    const struct ifaddrmsg address = {
        .ifa_family = AF_INET, .ifa_prefixlen = 32, .ifa_index = LOOPBACK_INDEX};
    mnl_attr_put_u32(netlink_add(batch, RTM_NEWADDR, CREATE, &address, sizeof(address)), IFA_LOCAL,
                     htonl(GUEST_ADDRESS));
}

/* The source is always the guest's address, which is how the capture rule knows a reply. That is why the
 * gateway's address is only a route: as an address of the interface, it would be its own source. */
static void add_local_route(struct netlink_batch *batch, uint8_t table, uint32_t destination, uint8_t bits)
{
    const struct rtmsg route = {.rtm_family = AF_INET,
                                .rtm_dst_len = bits,
                                .rtm_table = table,
                                .rtm_protocol = RTPROT_STATIC,
                                .rtm_scope = RT_SCOPE_HOST,
                                .rtm_type = RTN_LOCAL};
    struct nlmsghdr *request = netlink_add(batch, RTM_NEWROUTE, CREATE, &route, sizeof(route));
    mnl_attr_put_u32(request, RTA_DST, htonl(destination));
    mnl_attr_put_u32(request, RTA_OIF, LOOPBACK_INDEX);
    mnl_attr_put_u32(request, RTA_PREFSRC, htonl(GUEST_ADDRESS));
}

int network_routes_install(struct error *err)
{
    struct netlink_batch batch = {0};
    add_guest_address(&batch);
    add_local_route(&batch, RT_TABLE_LOCAL, GATEWAY_ADDRESS, 32);
    add_local_route(&batch, TCP_TABLE, INADDR_ANY, 0);
    const struct fib_rule_hdr rule = {.family = AF_INET, .table = TCP_TABLE, .action = FR_ACT_TO_TBL};
    mnl_attr_put_u8(netlink_add(&batch, RTM_NEWRULE, CREATE | NLM_F_ACK, &rule, sizeof(rule)), FRA_IP_PROTO,
                    IPPROTO_TCP);

    autoclose int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_ROUTE);
    int r = kernel < 0 ? negative_errno() : netlink_send(kernel, &batch);
    return r < 0 ? fail(err, r, "set a sandbox's routes (the kernel needs IP_MULTIPLE_TABLES)") : 0;
}
