/* In nft's words:
 *
 *   table ip berm {
 *       chain capture {
 *           type filter hook prerouting priority mangle
 *           ip daddr GUEST accept
 *           ip daddr 127.0.0.0/8 accept
 *           ip protocol tcp tproxy to GATEWAY:CAPTURE_PORT accept
 *           ip protocol tcp reject with tcp reset
 *       }
 *   }
 *
 * The last rule is reached when no gateway listens. Without it, the guest's own wildcard listeners would
 * answer for every host. */
#include "tiers/network_capture.h"

#include <netinet/in.h>
#include <netinet/ip.h>
#include <stddef.h>

#include <linux/netfilter.h>
#include <linux/netfilter/nf_tables.h>
#include <linux/netfilter/nfnetlink.h>

#include "tiers/netlink.h"
#include "wire/network_layout.h"

#define TABLE "berm"
#define CHAIN "capture"

enum {
    MANGLE_PRIORITY = -150
};

/* A rule being written, with the nested attributes that are still open. */
struct rule {
    struct nlmsghdr *request;
    struct nlattr *expressions;
    struct nlattr *expression;
    struct nlattr *arguments;
};

static void put_number(struct nlmsghdr *request, uint16_t type, uint32_t number)
{
    mnl_attr_put_u32(request, type, htonl(number));
}

static void put_value(struct nlmsghdr *request, uint16_t type, const void *value, size_t size)
{
    struct nlattr *data = mnl_attr_nest_start(request, type);
    mnl_attr_put(request, NFTA_DATA_VALUE, size, value);
    mnl_attr_nest_end(request, data);
}

static struct nlmsghdr *add_object(struct netlink_batch *batch, uint16_t type, uint16_t flags)
{
    const struct nfgenmsg header = {.nfgen_family = NFPROTO_IPV4};
    return netlink_add(batch, NFNL_SUBSYS_NFTABLES << 8 | type, NLM_F_CREATE | flags, &header,
                       sizeof(header));
}

static void add_boundary(struct netlink_batch *batch, uint16_t type)
{
    const struct nfgenmsg header = {.res_id = htons(NFNL_SUBSYS_NFTABLES)};
    netlink_add(batch, type, 0, &header, sizeof(header));
}

static void add_chain(struct netlink_batch *batch)
{
    mnl_attr_put_strz(add_object(batch, NFT_MSG_NEWTABLE, 0), NFTA_TABLE_NAME, TABLE);
    struct nlmsghdr *request = add_object(batch, NFT_MSG_NEWCHAIN, 0);
    mnl_attr_put_strz(request, NFTA_CHAIN_TABLE, TABLE);
    mnl_attr_put_strz(request, NFTA_CHAIN_NAME, CHAIN);
    mnl_attr_put_strz(request, NFTA_CHAIN_TYPE, "filter");
    struct nlattr *hook = mnl_attr_nest_start(request, NFTA_CHAIN_HOOK);
    put_number(request, NFTA_HOOK_HOOKNUM, NF_INET_PRE_ROUTING);
    put_number(request, NFTA_HOOK_PRIORITY, (uint32_t)MANGLE_PRIORITY);
    mnl_attr_nest_end(request, hook);
}

static struct rule begin_rule(struct netlink_batch *batch, uint16_t flags)
{
    struct nlmsghdr *request = add_object(batch, NFT_MSG_NEWRULE, NLM_F_APPEND | flags);
    mnl_attr_put_strz(request, NFTA_RULE_TABLE, TABLE);
    mnl_attr_put_strz(request, NFTA_RULE_CHAIN, CHAIN);
    return (struct rule){.request = request,
                         .expressions = mnl_attr_nest_start(request, NFTA_RULE_EXPRESSIONS)};
}

static void end_expression(const struct rule *rule)
{
    if (!rule->expression)
        return;
    mnl_attr_nest_end(rule->request, rule->arguments);
    mnl_attr_nest_end(rule->request, rule->expression);
}

static void next_expression(struct rule *rule, const char *name)
{
    end_expression(rule);
    rule->expression = mnl_attr_nest_start(rule->request, NFTA_LIST_ELEM);
    mnl_attr_put_strz(rule->request, NFTA_EXPR_NAME, name);
    rule->arguments = mnl_attr_nest_start(rule->request, NFTA_EXPR_DATA);
}

static void end_rule(const struct rule *rule)
{
    end_expression(rule);
    mnl_attr_nest_end(rule->request, rule->expressions);
}

static void match_header(struct rule *rule, uint32_t offset, const void *value, uint32_t size)
{
    next_expression(rule, "payload");
    put_number(rule->request, NFTA_PAYLOAD_DREG, NFT_REG_1);
    put_number(rule->request, NFTA_PAYLOAD_BASE, NFT_PAYLOAD_NETWORK_HEADER);
    put_number(rule->request, NFTA_PAYLOAD_OFFSET, offset);
    put_number(rule->request, NFTA_PAYLOAD_LEN, size);
    next_expression(rule, "cmp");
    put_number(rule->request, NFTA_CMP_SREG, NFT_REG_1);
    put_number(rule->request, NFTA_CMP_OP, NFT_CMP_EQ);
    put_value(rule->request, NFTA_CMP_DATA, value, size);
}

static void match_tcp(struct rule *rule)
{
    match_header(rule, offsetof(struct iphdr, protocol), &(uint8_t){IPPROTO_TCP}, 1);
}

static void load(struct rule *rule, uint32_t into, const void *value, size_t size)
{
    next_expression(rule, "immediate");
    put_number(rule->request, NFTA_IMMEDIATE_DREG, into);
    put_value(rule->request, NFTA_IMMEDIATE_DATA, value, size);
}

static void end_by_accepting(struct rule *rule)
{
    next_expression(rule, "immediate");
    put_number(rule->request, NFTA_IMMEDIATE_DREG, NFT_REG_VERDICT);
    struct nlattr *data = mnl_attr_nest_start(rule->request, NFTA_IMMEDIATE_DATA);
    struct nlattr *verdict = mnl_attr_nest_start(rule->request, NFTA_DATA_VERDICT);
    put_number(rule->request, NFTA_VERDICT_CODE, NF_ACCEPT);
    mnl_attr_nest_end(rule->request, verdict);
    mnl_attr_nest_end(rule->request, data);
    end_rule(rule);
}

static void add_exemption(struct netlink_batch *batch, uint32_t destination, uint32_t prefix_bytes)
{
    struct rule rule = begin_rule(batch, 0);
    match_header(&rule, offsetof(struct iphdr, daddr), &(uint32_t){htonl(destination)}, prefix_bytes);
    end_by_accepting(&rule);
}

static void add_capture(struct netlink_batch *batch)
{
    struct rule rule = begin_rule(batch, 0);
    match_tcp(&rule);
    load(&rule, NFT_REG_1, &(uint32_t){htonl(GATEWAY_ADDRESS)}, sizeof(uint32_t));
    load(&rule, NFT_REG_2, &(uint16_t){htons(GATEWAY_CAPTURE_PORT)}, sizeof(uint16_t));
    next_expression(&rule, "tproxy");
    put_number(rule.request, NFTA_TPROXY_FAMILY, NFPROTO_IPV4);
    put_number(rule.request, NFTA_TPROXY_REG_ADDR, NFT_REG_1);
    put_number(rule.request, NFTA_TPROXY_REG_PORT, NFT_REG_2);
    end_by_accepting(&rule);
}

static void add_refusal(struct netlink_batch *batch, uint16_t flags)
{
    struct rule rule = begin_rule(batch, flags);
    match_tcp(&rule);
    next_expression(&rule, "reject");
    put_number(rule.request, NFTA_REJECT_TYPE, NFT_REJECT_TCP_RST);
    end_rule(&rule);
}

int network_capture_install(struct error *err)
{
    struct netlink_batch batch = {0};
    add_boundary(&batch, NFNL_MSG_BATCH_BEGIN);
    add_chain(&batch);
    add_exemption(&batch, GUEST_ADDRESS, 4);
    add_exemption(&batch, INADDR_LOOPBACK, 1);
    add_capture(&batch);
    add_refusal(&batch, NLM_F_ACK);
    add_boundary(&batch, NFNL_MSG_BATCH_END);

    autoclose int kernel = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC, NETLINK_NETFILTER);
    int r = kernel < 0 ? negative_errno() : netlink_send(kernel, &batch);
    return r < 0 ? fail(err, r,
                        "lead a sandbox's connections to the gateway (the kernel needs the modules "
                        "nf_tables, nft_tproxy and nft_reject_ipv4)")
                 : move_fd(&kernel);
}
