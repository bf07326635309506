#include "cli/relay.h"

#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/ttydefaults.h>

#include "base/clock.h"
#include "cli/outcome.h"
#include "cli/print.h"
#include "cli/terminal.h"

enum {
    INPUT_READ_SIZE = 128 * 1024,
    BACKGROUND_RETRY_MS = 100,
    KILL_PATIENCE_SECONDS = 1,
    SIGNAL_THREAD_DELAY_MS = 5,
};

static const int FORWARDED_SIGNALS[] = {SIGINT, SIGTERM, SIGHUP};

/* Signal handlers and threads that outlive their caller's frame share this. */
static struct {
    struct api server; /* never connected: each user makes a twin */
    struct api_path command;
    bool terminal;
    int signal_pipe[2];
    int64_t signal_thread_due_ms; /* 0 unless it is still to be started */
    atomic_bool started;
    atomic_bool stopped;
    atomic_bool interrupted;
    atomic_int final_signal;
    atomic_bool failed;
    struct error failure;
} relay;

static void leave(int unused)
{
    terminal_restore();
    _exit(STATUS_SIGNAL_BASE + relay.final_signal);
}

static void queue_signal(int signal)
{
    int saved = errno;
    uint8_t byte = (uint8_t)signal;
    /* A full pipe means that the server has stopped answering; a second signal still ends the wait. */
    if (write(relay.signal_pipe[1], &byte, 1) < 0)
        errno = saved;
}

static void on_forwarded_signal(int signal)
{
    if (!atomic_exchange(&relay.interrupted, true) && !relay.stopped) {
        queue_signal(signal);
        return;
    }
    relay.final_signal = signal;
    if (!relay.started || relay.stopped)
        leave(0);
    (void)sigaction(SIGALRM, &(struct sigaction){.sa_handler = leave}, NULL);
    alarm(KILL_PATIENCE_SECONDS);
    queue_signal(SIGKILL);
}

/* A signal that our caller had ignored, as nohup does, stays ignored. */
static int handle(int signal, void (*handler)(int))
{
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESTART}, previous;
    if (sigaction(signal, NULL, &previous) < 0)
        return -1;
    return previous.sa_handler == SIG_IGN ? 0 : sigaction(signal, &action, NULL);
}

int relay_prepare(bool terminal, struct error *err)
{
    relay.terminal = terminal;
    /* Without SIGTTIN, reading a terminal from the background fails and does not stop the process. */
    if (pipe2(relay.signal_pipe, O_CLOEXEC | O_NONBLOCK) < 0 || handle(SIGPIPE, SIG_IGN) < 0 ||
        handle(SIGTTIN, SIG_IGN) < 0 || (terminal && handle(SIGWINCH, queue_signal) < 0))
        return fail_errno(err, "prepare for signals");
    for (size_t i = 0; i < COUNT_OF(FORWARDED_SIGNALS); i++)
        if (handle(FORWARDED_SIGNALS[i], on_forwarded_signal) < 0)
            return fail_errno(err, "prepare for signals");
    return 0;
}

/* These mean that the command, or its input, has ended. The stream tells the rest. */
static bool command_is_gone(const struct api *api)
{
    return api->status == 404 || api->status == 409 || api->status == 410;
}

static void post(const char *action, const json_t *body)
{
    struct error err;
    autoclose_api struct api api = api_twin(&relay.server);
    if (api_call(&api, "POST", api_path("%s/%s", relay.command.text, action).text, body, NULL, &err) < 0 &&
        !command_is_gone(&api) && !relay.stopped)
        complain("could not pass on a %s: %s", action, err.message);
}

void relay_signal(int signal)
{
    autojson json_t *body = json_pack("{si}", "signal", signal);
    if (relay.started)
        post("signal", body);
}

static void wait_until_readable(int fd)
{
    (void)poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, -1);
}

static void *carry_signals(void *unused)
{
    for (;;) {
        uint8_t signal;
        wait_until_readable(relay.signal_pipe[0]);
        if (read(relay.signal_pipe[0], &signal, 1) != 1)
            continue;
        if (signal == SIGWINCH) {
            autojson json_t *size = terminal_size();
            post("size", size);
            continue;
        }
        relay_signal(signal);
        if (signal == SIGKILL)
            leave(0);
    }
    return NULL;
}

/* Returns the count, or 0 at the end. Input that cannot be read, as under nohup, has ended. */
static size_t read_input(uint8_t *data)
{
    for (;;) {
        ssize_t count = read(STDIN_FILENO, data, INPUT_READ_SIZE);
        if (count >= 0)
            return (size_t)count;
        if (errno == EAGAIN)
            wait_until_readable(STDIN_FILENO);
        else if (errno == EIO && terminal_in_background())
            (void)poll(NULL, 0, BACKGROUND_RETRY_MS);
        else if (errno != EINTR)
            return 0;
    }
}

/* The server ends a terminal's input with one Ctrl-D. An unfinished line would use that up, so it gets its
 * own. */
static size_t next_input(uint8_t *data, bool *line_open)
{
    size_t size = read_input(data);
    if (size == 0 && *line_open)
        data[size++] = CEOF;
    *line_open = relay.terminal && size > 0 && data[size - 1] != '\n' && data[size - 1] != CEOF;
    return size;
}

static int send_input(struct api *api, struct error *err)
{
    static uint8_t data[INPUT_READ_SIZE];
    bool line_open = false;
    size_t size = next_input(data, &line_open);
    struct api_path path = api_path("%s/input?close=true", relay.command.text);
    int r = api_send(api, &(struct api_request){.method = "POST", .path = path.text, .chunked = true}, err);
    if (r < 0 || api->status != 0)
        return r;

    api->http.timeout_ms = -1;
    while ((r = api_write(api, data, size, err)) > 0)
        size = next_input(data, &line_open);
    return r;
}

static void *carry_input(void *unused)
{
    autoclose_api struct api api = api_twin(&relay.server);
    if (send_input(&api, &relay.failure) < 0 && !command_is_gone(&api) && !relay.stopped) {
        error_add_context(&relay.failure, "could not pass on standard input");
        relay.failed = true;
        relay_signal(SIGKILL);
    }
    return NULL;
}

static int start_thread(void *(*function)(void *), struct error *err)
{
    pthread_t thread;
    int code = pthread_create(&thread, NULL, function, NULL);
    if (code == 0)
        code = pthread_detach(thread);
    return code != 0 ? fail(err, -code, "start a thread") : 0;
}

int relay_start(const struct api *api, const char *command_path, bool input, struct error *err)
{
    if (relay.started)
        return refuse(err, -EBADMSG, "the server started the command twice");
    relay.server = api_twin(api);
    relay.command = api_path("%s", command_path);
    relay.started = true;
    relay.signal_thread_due_ms = clock_boot_ms() + SIGNAL_THREAD_DELAY_MS;
    return input ? start_thread(carry_input, err) : 0;
}

static int start_signal_thread(struct error *err)
{
    relay.signal_thread_due_ms = 0;
    return start_thread(carry_signals, err);
}

int relay_before_read(int fd, struct error *err)
{
    if (relay.signal_thread_due_ms == 0 || relay.stopped)
        return 0;
    int64_t left_ms = relay.signal_thread_due_ms - clock_boot_ms();
    bool ready = left_ms > 0 && !relay.interrupted &&
                 poll(&(struct pollfd){.fd = fd, .events = POLLIN}, 1, (int)left_ms) > 0;
    return ready ? 0 : start_signal_thread(err);
}

int relay_before_write(int fd, size_t size, struct error *err)
{
    if (relay.signal_thread_due_ms == 0)
        return 0;
    bool ready = size <= PIPE_BUF && poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0) > 0;
    return ready ? 0 : start_signal_thread(err);
}

void relay_stop(void)
{
    relay.stopped = true;
    if (relay.final_signal)
        leave(0);
    terminal_restore();
}

const char *relay_failure(void)
{
    return relay.failed ? relay.failure.message : NULL;
}
