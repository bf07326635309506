#include "launcher/gateway_process.h"

#include <signal.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/unix_socket.h"
#include "launcher/sealing_key.h"
#include "wire/gateway_protocol.h"

enum {
    PAUSE_MIN_MS = 20,
    PAUSE_MAX_MS = 5000,
    HEALTHY_LIFE_MS = 5000,
    STOP_PATIENCE_MS = 5000,
    STOP_POLL_US = 1000,
};

int gateway_process_open(struct gateway_process *gateway, const struct state *state, struct error *err)
{
    autoclose int key = sealing_key_open(err);
    if (key < 0)
        return key;
    autoclose int link = unix_listen_at(state->directory, GATEWAY_LINK_SOCKET_NAME,
                                        SOCK_SEQPACKET | SOCK_NONBLOCK, state->server.uid, 0, 0600);
    if (link < 0)
        return fail(err, link, "open the gateway's socket");
    autoclose int secrets = unix_listen_at(state->directory, SECRETS_SOCKET_NAME, SOCK_STREAM | SOCK_NONBLOCK,
                                           0, state->admin_gid, 0660);
    if (secrets < 0)
        return fail(err, secrets, "open the socket for secrets");

    static char *argv[2];
    struct service service = {
        .program = "berm-gateway", .account = state->gateway, .argv = argv, .fd_count = 3};
    service.fds[GATEWAY_FD_LINK_SOCKET - SERVICE_FIRST_FD] = move_fd(&link);
    service.fds[GATEWAY_FD_SECRETS_SOCKET - SERVICE_FIRST_FD] = move_fd(&secrets);
    service.fds[GATEWAY_FD_SEALING_KEY - SERVICE_FIRST_FD] = move_fd(&key);
    *gateway = (struct gateway_process){.service = service};
    return 0;
}

static void plan_start(struct gateway_process *gateway)
{
    int64_t now = clock_boot_ms();
    int doubled = now - gateway->start_ms < HEALTHY_LIFE_MS ? 2 * gateway->pause_ms : 0;
    gateway->pause_ms = MAX(PAUSE_MIN_MS, MIN(doubled, PAUSE_MAX_MS));
    gateway->start_ms = now + gateway->pause_ms;
    gateway->pid = 0;
}

int gateway_process_tend(struct gateway_process *gateway)
{
    if (gateway->pid)
        return -1;
    int64_t now = clock_boot_ms();
    if (now < gateway->start_ms)
        return (int)(gateway->start_ms - now);

    struct error err;
    gateway->start_ms = now;
    gateway->pid = service_start(&gateway->service, &err);
    if (gateway->pid > 0)
        return -1;
    log_line("%s", err.message);
    plan_start(gateway);
    return gateway->pause_ms;
}

void gateway_process_exited(struct gateway_process *gateway, int status)
{
    service_log_death("gateway", status);
    plan_start(gateway);
}

static void stop(pid_t pid)
{
    (void)kill(pid, SIGTERM);
    int64_t deadline = clock_boot_ms() + STOP_PATIENCE_MS;
    while (waitpid(pid, NULL, WNOHANG) == 0) {
        if (clock_boot_ms() > deadline)
            (void)kill(pid, SIGKILL);
        (void)usleep(STOP_POLL_US);
    }
}

void gateway_process_close(struct gateway_process *gateway, const struct state *state)
{
    (void)unlinkat(state->directory, GATEWAY_LINK_SOCKET_NAME, 0);
    (void)unlinkat(state->directory, SECRETS_SOCKET_NAME, 0);
    if (gateway->pid)
        stop(gateway->pid);
    gateway->pid = 0;
    for (int i = 0; i < gateway->service.fd_count; i++)
        close_fd(&gateway->service.fds[i]);
}
