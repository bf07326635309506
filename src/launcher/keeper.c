#include "launcher/keeper.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/timerfd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/unix_socket.h"
#include "launcher/sandbox_directory.h"

enum {
    DIAGNOSTICS_LOGGED_MAX = 16384,
    CLEANUP_PAUSE_US = 2000,
    MESSAGES_IN_TURN = 1024, /* more than a socket holds, yet a flood cannot hide the deadline */
    STILL_RUNNING = 0,
};

struct keeper {
    const struct state *state;
    const struct tier *tier;
    const struct sandbox_spec *spec;
    struct box *box;
    int link; /* to the server, or -1 while there is none */
    int listener;
    int deadline;
    int64_t end_of_life; /* no server can set a deadline beyond this */
    bool confirmed;
    uint64_t memory_kills_seen;
    size_t diagnostics_logged;
};

/* Never waits: a server that does not read loses its link, and connects again. */
static void send_message(struct keeper *keeper, enum keeper_message_type type, uint64_t value,
                         const struct usage *usage, int fd)
{
    struct keeper_message message = {.version = KEEPER_PROTOCOL_VERSION, .type = type, .value = value};
    if (usage)
        message.usage = *usage;
    if (keeper->link >= 0 && send_with_fd(keeper->link, &message, sizeof(message), fd) < 0)
        (void)shutdown(keeper->link, SHUT_RDWR);
}

void keeper_report_failure(int link, int code, const struct error *err)
{
    struct {
        struct keeper_message header;
        struct error error;
    } packet = {
        .header = {.version = KEEPER_PROTOCOL_VERSION, .type = KEEPER_FAILED, .value = (uint64_t)-code}};
    copy_string(packet.error.message, sizeof(packet.error.message), err->message);
    (void)send(link, &packet, sizeof(packet), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static int greet_server(struct keeper *keeper, struct error *err)
{
    autoclose int stream = keeper->tier->connect(keeper->box, err);
    if (stream >= 0)
        send_message(keeper, KEEPER_READY, 0, NULL, stream);
    return stream < 0 ? stream : 0;
}

static int set_deadline(struct keeper *keeper, uint64_t from_now_ms)
{
    int64_t now = clock_boot_ms();
    int64_t at = MIN(now + (int64_t)MIN(from_now_ms, keeper->spec->limits.lifetime_ms), keeper->end_of_life);
    struct itimerspec timer = {.it_value = {.tv_sec = at / 1000, .tv_nsec = at % 1000 * 1000000}};
    return timerfd_settime(keeper->deadline, TFD_TIMER_ABSTIME, &timer, NULL) < 0 ? negative_errno() : 0;
}

static void report_usage(struct keeper *keeper, const struct keeper_message *request)
{
    struct usage usage;
    struct error err;
    bool measured = keeper->tier->usage(keeper->box, request->type == KEEPER_GET_COUNTERS, &usage, &err) == 0;
    if (measured)
        keeper->memory_kills_seen = usage.memory_kills;
    else
        log_line("sandbox %s: %s", keeper->spec->id, err.message);
    send_message(keeper, measured ? KEEPER_USAGE : KEEPER_NO_USAGE, request->value, measured ? &usage : NULL,
                 -1);
}

static void open_network(struct keeper *keeper)
{
    struct gateway_sockets sockets;
    struct error err;
    int r = keeper->tier->open_network(keeper->box, &sockets, &err);
    if (r < 0) {
        log_line("sandbox %s: %s", keeper->spec->id, err.message);
        send_message(keeper, KEEPER_NO_SOCKETS, (uint64_t)-r, NULL, -1);
        return;
    }
    send_message(keeper, KEEPER_SOCKET, 0, NULL, sockets.listener);
    send_message(keeper, KEEPER_SOCKET, 0, NULL, sockets.dns);
    close_fd(&sockets.listener);
    close_fd(&sockets.dns);
}

/* Reads all that the server has sent, so that its last words count even if it is dead by now. */
static int hear_server(struct keeper *keeper)
{
    for (int heard = 0; keeper->link >= 0; heard++) {
        struct keeper_message message;
        if (heard == MESSAGES_IN_TURN)
            return STILL_RUNNING;
        ssize_t size = recv(keeper->link, &message, sizeof(message), MSG_DONTWAIT);
        if (size < 0 && errno == EAGAIN)
            return STILL_RUNNING;
        if (size < 0 && errno == ECONNRESET)
            continue;
        if (size != sizeof(message) || message.version != KEEPER_PROTOCOL_VERSION)
            close_fd(&keeper->link);
        else if (message.type == KEEPER_GET_COUNTERS || message.type == KEEPER_GET_USAGE)
            report_usage(keeper, &message);
        else if (message.type == KEEPER_OPEN_NETWORK)
            open_network(keeper);
        else if (message.type == KEEPER_KILL)
            return ENDING_REQUESTED;
        else if (message.type == KEEPER_SET_DEADLINE && set_deadline(keeper, message.value) < 0)
            return ENDING_DEADLINE;
        else if (message.type == KEEPER_SET_DEADLINE)
            keeper->confirmed = true;
    }
    return keeper->confirmed ? STILL_RUNNING : ENDING_UNCONFIRMED;
}

static void accept_server(struct keeper *keeper)
{
    int link = accept4(keeper->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (link < 0)
        return;
    close_fd(&keeper->link);
    keeper->link = link;
    struct error err;
    if (greet_server(keeper, &err) < 0) {
        log_line("sandbox %s: %s", keeper->spec->id, err.message);
        close_fd(&keeper->link);
    }
}

/* Returns false when there is no more for now. */
static bool log_diagnostics(struct keeper *keeper)
{
    char text[1024];
    ssize_t size =
        keeper->box->diagnostics >= 0 ? read(keeper->box->diagnostics, text, sizeof(text) - 1) : -1;
    if (size > 0) {
        text[size] = 0;
        log_line("sandbox %s: its agent says: %s", keeper->spec->id, text);
        keeper->diagnostics_logged += (size_t)size + 256;
    }
    if (size == 0 || keeper->diagnostics_logged > DIAGNOSTICS_LOGGED_MAX)
        close_fd(&keeper->box->diagnostics);
    return size > 0;
}

static enum keeper_ending watch_over(struct keeper *keeper)
{
    enum {
        LINK,
        DEADLINE,
        EXITED,
        LISTENER,
        DIAGNOSTICS,
        WATCHED_COUNT
    };
    for (;;) {
        struct pollfd watched[WATCHED_COUNT] = {
            [LINK] = {keeper->link, POLLIN, 0},
            [DEADLINE] = {keeper->deadline, POLLIN, 0},
            [EXITED] = {keeper->box->exited, POLLIN, 0},
            [LISTENER] = {keeper->listener, POLLIN, 0},
            [DIAGNOSTICS] = {keeper->box->diagnostics, POLLIN, 0},
        };
        if (poll(watched, WATCHED_COUNT, -1) < 0 && errno != EINTR)
            abort();
        if (watched[DEADLINE].revents)
            return ENDING_DEADLINE;
        if (watched[EXITED].revents)
            return ENDING_AGENT_EXITED;
        int ending = watched[LINK].revents ? hear_server(keeper) : STILL_RUNNING;
        if (ending != STILL_RUNNING)
            return (enum keeper_ending)ending;
        if (watched[LISTENER].revents)
            accept_server(keeper);
        if (watched[DIAGNOSTICS].revents)
            log_diagnostics(keeper);
    }
}

/* A link is made in one step and needs no data block, so it is whole or absent, even on a full disk. */
static void leave_note(const struct keeper *keeper, enum keeper_ending ending)
{
    char note[48];
    format_string(note, sizeof(note), "%d %" PRId64, ending, clock_wall_ms());
    if (symlinkat(note, keeper->state->endings, keeper->spec->id) < 0)
        log_line("sandbox %s: record its ending: %s", keeper->spec->id, strerror(errno));
}

static void end_sandbox(struct keeper *keeper, enum keeper_ending ending)
{
    keeper->tier->kill(keeper->box);
    while (log_diagnostics(keeper))
        continue;

    struct usage usage = {0};
    struct error err;
    bool measured = keeper->tier->usage(keeper->box, true, &usage, &err) == 0;
    if (ending == ENDING_AGENT_EXITED && measured && usage.memory_kills > keeper->memory_kills_seen)
        ending = ENDING_AGENT_OUT_OF_MEMORY;
    if (ending != ENDING_REQUESTED && ending != ENDING_UNCONFIRMED)
        leave_note(keeper, ending);
    close_fd(&keeper->listener);
    send_message(keeper, KEEPER_ENDED, ending, &usage, -1);
    /* Unmounting keeps a CPU in the kernel for a while. Those who wait for the news go first. */
    (void)usleep(CLEANUP_PAUSE_US);
}

static int leave_launcher(const struct keeper *keeper, struct error *err)
{
    const struct state *state = keeper->state;
    if (setsid() < 0 || prctl(PR_SET_NAME, "berm-keeper", 0, 0, 0) < 0 || dup2(state->log, STDERR_FILENO) < 0)
        return fail_errno(err, "detach the keeper");
    const int kept[] = {keeper->link, keeper->spec->directory, state->sandboxes, state->endings};
    int r = close_other_fds(kept, COUNT_OF(kept));
    if (r < 0 || (r = set_nonblocking(keeper->link)) < 0)
        return fail(err, r, "detach the keeper");
    return 0;
}

static int start_sandbox(struct keeper *keeper, const struct tier_host *host, struct error *err)
{
    int r = leave_launcher(keeper, err);
    if (r < 0)
        return r;
    keeper->listener = unix_listen_at(keeper->spec->directory, KEEPER_SOCKET_NAME,
                                      SOCK_SEQPACKET | SOCK_NONBLOCK, keeper->state->server.uid, 0, 0600);
    if (keeper->listener < 0)
        return fail(err, keeper->listener, "open the keeper's socket");
    r = keeper->tier->start(host, keeper->spec, &keeper->box, err);
    if (r < 0)
        return r;

    keeper->end_of_life = clock_boot_ms() + (int64_t)keeper->spec->limits.lifetime_ms;
    keeper->deadline = timerfd_create(CLOCK_BOOTTIME, TFD_CLOEXEC);
    r = keeper->deadline < 0 ? negative_errno() : set_deadline(keeper, UINT64_MAX);
    return r < 0 ? fail(err, r, "set the sandbox's deadline") : greet_server(keeper, err);
}

void keeper_run(const struct state *state, const struct tier_host *host, const struct tier *tier,
                const struct sandbox_spec *spec, int link)
{
    log_set_program("berm-keeper");
    struct keeper keeper = {
        .state = state, .tier = tier, .spec = spec, .link = link, .listener = -1, .deadline = -1};
    struct error err;
    int r = start_sandbox(&keeper, host, &err);
    if (r < 0)
        keeper_report_failure(link, r, &err);
    else
        end_sandbox(&keeper, watch_over(&keeper));

    if (keeper.box)
        tier->release(keeper.box);
    if (sandbox_directory_remove(state, spec->id, spec->directory, &err) < 0) {
        log_line("sandbox %s: %s", spec->id, err.message);
        _exit(1);
    }
    send_message(&keeper, KEEPER_CLEANED, 0, NULL, -1);
    _exit(0);
}
