#include "tiers/network.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <sched.h>
#include <sys/socket.h>

#include "base/file.h"
#include "tiers/network_capture.h"
#include "tiers/network_routes.h"
#include "wire/network_layout.h"

#define OWN_NAMESPACE "/proc/self/ns/net"

enum {
    BACKLOG = 4096
};

/* Goes on in the wrong namespace under no circumstances. */
static void return_home(int *home)
{
    if (*home >= 0 && setns(*home, CLONE_NEWNET) < 0)
        abort();
    close_fd(home);
}

#define autoreturn __attribute__((cleanup(return_home)))

/* Returns the namespace that was left. A negative `namespace` asks for a new one. */
static int visit(int namespace, struct error *err)
{
    autoclose int home = open(OWN_NAMESPACE, O_RDONLY | O_CLOEXEC);
    if (home < 0 || (namespace < 0 ? unshare(CLONE_NEWNET) : setns(namespace, CLONE_NEWNET)) < 0)
        return fail_errno(err, "enter a sandbox's network namespace");
    return move_fd(&home);
}

static struct sockaddr_in gateway_port(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(GATEWAY_ADDRESS)};
}

static bool turn_on(int fd, int level, int option)
{
    return setsockopt(fd, level, option, &(int){1}, sizeof(int)) == 0;
}

/* SO_REUSEPORT shares a port only with sockets that the same user made, and no guest is the host's root.
 * An accepted connection occupies the port that it was meant for, 443 say. SO_REUSEADDR, which it inherits,
 * lets a guest's server have that port all the same. */
static int bind_gateway_port(int type, uint16_t port)
{
    const struct sockaddr_in address = gateway_port(port);
    autoclose int fd = socket(AF_INET, type | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || !turn_on(fd, SOL_SOCKET, SO_REUSEPORT) ||
        (type == SOCK_STREAM &&
         (!turn_on(fd, SOL_SOCKET, SO_REUSEADDR) || !turn_on(fd, SOL_IP, IP_TRANSPARENT))) ||
        bind(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
        return negative_errno();
    return move_fd(&fd);
}

/* Connected to a port that nobody can send from, it takes no query, so those are refused at once. */
static int claim_dns_port(struct error *err)
{
    const struct sockaddr_in nobody = gateway_port(GATEWAY_CAPTURE_PORT);
    autoclose int claim = bind_gateway_port(SOCK_DGRAM, GATEWAY_DNS_PORT);
    if (claim < 0 || connect(claim, (const struct sockaddr *)&nobody, sizeof(nobody)) < 0)
        return fail(err, claim < 0 ? claim : negative_errno(), "reserve a sandbox's DNS port");
    return move_fd(&claim);
}

int network_configure(struct network *network, struct error *err)
{
    autoreturn int home = visit(network->namespace, err);
    if (home < 0)
        return home;
    int r = write_setting_at(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", "%d",
                             GATEWAY_CAPTURE_PORT + 1);
    if (r < 0)
        return fail(err, r, "open a sandbox's low ports");
    if ((r = network_routes_install(err)) < 0 ||
        (r = network->netfilter = network_capture_install(err)) < 0 ||
        (r = network->dns_claim = claim_dns_port(err)) < 0)
        return r;
    return 0;
}

/* The namespace is kept. While one has the rules, no start has to load modules, or wait for the kernel to
 * patch the calls to netfilter into its own code. */
int network_probe(struct error *err)
{
    static struct network kept = NETWORK_CLOSED;
    return network_configure(&kept, err);
}

int network_open_sockets(const struct network *network, struct gateway_sockets *ret_sockets,
                         struct error *err)
{
    autoreturn int home = visit(network->namespace, err);
    if (home < 0)
        return home;
    autoclose int listener = bind_gateway_port(SOCK_STREAM, GATEWAY_CAPTURE_PORT);
    if (listener < 0 || listen(listener, BACKLOG) < 0)
        return fail(err, listener < 0 ? listener : negative_errno(), "open the gateway's listener");
    int dns = bind_gateway_port(SOCK_DGRAM, GATEWAY_DNS_PORT);
    if (dns < 0)
        return fail(err, dns, "open the gateway's DNS socket");
    *ret_sockets = (struct gateway_sockets){.listener = move_fd(&listener), .dns = dns};
    return 0;
}

void network_close(struct network *network)
{
    close_fd(&network->dns_claim);
    close_fd(&network->netfilter);
    close_fd(&network->namespace);
}
