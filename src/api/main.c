/* The server: the HTTP API on one loop. The launcher starts it, unprivileged, with its two sockets. */
#include <fcntl.h>
#include <malloc.h>
#include <netdb.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "api/certificate.h"
#include "api/command_ending.h"
#include "api/router.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "base/unix_socket.h"
#include "policy/confine.h"
#include "policy/files.h"

enum {
    CONNECTIONS_MAX = 8192,
    IDLE_EXIT_MS = 30000,
    IDLE_CHECK_US = 100000,
    PREDECESSOR_WAIT_MS = 10000,
    HEAP_SLACK = 8 << 20,
};

static const int STOP_SIGNALS[] = {SIGTERM, SIGINT, SIGUSR1};

struct server {
    struct api api;
    struct http_server *http;
    struct certificate certificate;
    struct event *signals[COUNT_OF(STOP_SIGNALS)];
    struct event *idle_check;
    bool on_demand;
    bool giving_way;
    int64_t last_busy_ms;
};

static int read_options(struct server *server, int argc, char **argv, struct error *err)
{
    struct settings *settings = &server->api.registry.settings;
    server->on_demand = argc == 2 && string_equal(argv[1], "--on-demand");
    int r = settings_load(settings, err);
    return r == 0 && argc == 3 ? listen_address_parse(argv[2], &settings->listen, err) : r;
}

static int describe_address(struct server *server, const struct listen_address *address, struct error *err)
{
    char host[INET6_ADDRSTRLEN];
    char port[sizeof("65535")];
    if (getnameinfo((const struct sockaddr *)&address->socket_address, address->size, host, sizeof(host),
                    port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV) != 0)
        return fail(err, -EINVAL, "describe the listening address");
    /* Nobody can connect to "every address". */
    const char *shown = string_equal(host, "0.0.0.0") ? "127.0.0.1" : string_equal(host, "::") ? "::1" : host;
    struct api *api = &server->api;
    bool tls = api->registry.settings.tls.certificate[0];
    struct host named = certificate_choose_host(&server->certificate, shown);
    bool six = strchr(named.text, ':');
    if (!format_string(api->url, sizeof(api->url), "%s://%s%s%s:%s", tls ? "https" : "http", six ? "[" : "",
                       named.text, six ? "]" : "", port))
        return fail(err, -ENAMETOOLONG, "describe the listening address");
    return 0;
}

static int listen_on_network(struct server *server, struct error *err)
{
    struct api *api = &server->api;
    struct listen_address address = api->registry.settings.listen;
    const struct tls_settings *tls = &api->registry.settings.tls;
    int r = tls->certificate[0]
                ? certificate_serve(&server->certificate, tls, server->http, api->registry.loop, err)
                : 0;
    /* A server that will not listen wants only the certificate's name. */
    if ((r < 0 && !server->on_demand) || (r = describe_address(server, &address, err)) < 0 ||
        server->on_demand)
        return r;

    const int on = 1;
    struct sockaddr *name = (struct sockaddr *)&address.socket_address;
    autoclose int listener = socket(name->sa_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on)) < 0 ||
        bind(listener, name, address.size) < 0 || listen(listener, SOMAXCONN) < 0 ||
        getsockname(listener, name, &address.size) < 0)
        return fail_errno(err, "listen on %s", api->url);
    api->listening = true;
    r = describe_address(server, &address, err);
    return r < 0 ? r : http_server_listen(server->http, move_fd(&listener), err);
}

static int start_http(struct server *server, struct error *err)
{
    /* The other half of the descriptors is for sandboxes. */
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return fail_errno(err, "read the limit on open files");
    const struct http_limits limits = {
        .head_size = 32 * 1024UL,
        .header_count = 128,
        .connections = MIN(CONNECTIONS_MAX, files.rlim_cur / 2),
        /* However busy the network keeps us, an operator can still revoke a key or kill a sandbox. */
        .local_reserve = 16,
        .head_timeout_ms = 10000,
        .body_timeout_ms = 30000,
        .write_timeout_ms = 60000,
        /* Python's SDK reuses a connection for 300 s, and does not retry if it finds it closed. */
        .idle_timeout_ms = 640000,
    };
    int r =
        http_server_new(server->api.registry.loop, &limits, route_request, &server->api, &server->http, err);
    if (r < 0 || (r = http_server_listen(server->http, SERVER_FD_ADMIN_SOCKET, err)) < 0)
        return r;
    return listen_on_network(server, err);
}

/* A server whose launcher was killed may take a moment to follow it. The lock is held for good. */
static int wait_for_predecessor(int state, struct error *err)
{
    int folder = open_directory_at(state, SERVER_DIRECTORY);
    if (folder < 0)
        return fail(err, folder, "open %s/" SERVER_DIRECTORY, state_directory());
    for (int64_t deadline = clock_boot_ms() + PREDECESSOR_WAIT_MS; flock(folder, LOCK_EX | LOCK_NB) < 0;
         (void)usleep(5000))
        if (clock_boot_ms() > deadline)
            return fail_errno(err, "wait for the previous server to exit");
    return 0;
}

static int open_state(struct registry *registry, struct error *err)
{
    int state = open_directory_at(AT_FDCWD, state_directory());
    if (state < 0)
        return fail(err, state, "the server's user must be able to reach %s", state_directory());
    registry->keepers =
        (struct keepers){.loop = registry->loop, .launcher = SERVER_FD_LAUNCHER, .state_directory = state};

    char path[PATH_MAX];
    if (!format_string(path, sizeof(path), "%s/" SERVER_DIRECTORY "/berm.db", state_directory()))
        return fail(err, -ENAMETOOLONG, "open the database");
    int r = wait_for_predecessor(state, err);
    if (r < 0 || (r = store_open(path, registry->loop, &registry->store, err)) < 0)
        return r;
    return registry_init(registry, err);
}

static void on_idle_check(evutil_socket_t fd, short events, void *context)
{
    struct server *server = context;
    bool clients = http_server_connection_count(server->http) > 0;
    if (clients || !LIST_EMPTY(&server->api.registry.keepers.links))
        server->last_busy_ms = clock_boot_ms();
    if ((server->giving_way && !clients) || clock_boot_ms() - server->last_busy_ms > IDLE_EXIT_MS)
        (void)event_base_loopbreak(server->api.registry.loop);
}

static void on_signal(evutil_socket_t number, short events, void *context)
{
    struct server *server = context;
    if (number == SIGUSR1)
        server->giving_way = true;
    else
        (void)event_base_loopbreak(server->api.registry.loop);
}

/* The launcher started us with these blocked, so none has been missed. Threads made earlier keep them so. */
static int watch_for_stop(struct server *server, struct error *err)
{
    struct event_base *loop = server->api.registry.loop;
    sigset_t signals;
    (void)sigemptyset(&signals);
    for (size_t i = 0; i < COUNT_OF(STOP_SIGNALS); i++) {
        server->signals[i] = evsignal_new(loop, STOP_SIGNALS[i], on_signal, server);
        if (!server->signals[i] || evsignal_add(server->signals[i], NULL) < 0 ||
            sigaddset(&signals, STOP_SIGNALS[i]) < 0)
            return fail(err, -ENOMEM, "watch for signals");
    }
    if (signal(SIGPIPE, SIG_IGN) == SIG_ERR || sigprocmask(SIG_UNBLOCK, &signals, NULL) < 0)
        return fail_errno(err, "watch for signals");
    if (!server->on_demand)
        return 0;

    server->last_busy_ms = clock_boot_ms();
    server->idle_check = event_new(loop, -1, EV_PERSIST, on_idle_check, server);
    if (!server->idle_check ||
        evtimer_add(server->idle_check, &(struct timeval){.tv_usec = IDLE_CHECK_US}) < 0)
        return fail(err, -ENOMEM, "watch for idleness");
    return 0;
}

/* No sandbox can start before a gateway has answered. */
static void report_ready(struct registry *registry)
{
    const struct api *api = (const struct api *)((const char *)registry - offsetof(struct api, registry));
    struct launcher_request ready = {.type = LAUNCHER_SERVER_READY};
    int r = send_with_fd(SERVER_FD_LAUNCHER, &ready, sizeof(ready), -1);
    /* Its queue is full of our sweeps, and it is working through them. */
    while (r == -EAGAIN && usleep(1000) == 0)
        r = send_with_fd(SERVER_FD_LAUNCHER, &ready, sizeof(ready), -1);
    if (r < 0) {
        log_line("report to the launcher: %s", strerror(-r));
        (void)event_base_loopbreak(registry->loop);
    } else if (api->listening) {
        log_line("listening on %s; `eval \"$(berm env)\"` points clients here", api->url);
    }
}

static int serve(struct server *server, int argc, char **argv, struct error *err)
{
    struct registry *registry = &server->api.registry;
    registry->loop = event_base_new();
    if (!registry->loop)
        return fail(err, -ENOMEM, "create the event loop");
    int r = confine_self(err);
    if (r < 0 || (r = read_options(server, argc, argv, err)) < 0 || (r = open_state(registry, err)) < 0 ||
        (r = start_http(server, err)) < 0 || (r = watch_for_stop(server, err)) < 0 ||
        (r = sandboxes_recover(registry, err)) < 0)
        return r;

    event_note(registry->store, "server.start", NULL, NULL, json_pack("{ss}", "version", BERM_VERSION));
    registry->on_first_hello = report_ready;
    return event_base_dispatch(registry->loop) < 0 ? fail(err, -EIO, "run the event loop") : 0;
}

static void shut_down(struct server *server)
{
    struct registry *registry = &server->api.registry;
    certificate_release(&server->certificate);
    /* Calls go first, as they point into the sandboxes. */
    if (server->http)
        http_server_free(server->http);
    command_endings_release();
    sandboxes_release(registry);
    store_close(registry->store);
    for (size_t i = 0; i < COUNT_OF(server->signals); i++)
        if (server->signals[i])
            event_free(server->signals[i]);
    if (server->idle_check)
        event_free(server->idle_check);
    if (registry->loop)
        event_base_free(registry->loop);
}

int main(int argc, char **argv)
{
    log_set_program("berm-server");
    (void)umask(077);
    /* Stream buffers come and go with each request. Left alone, malloc would map and unmap every one. */
    (void)mallopt(M_MMAP_THRESHOLD, HEAP_SLACK);
    (void)mallopt(M_TRIM_THRESHOLD, HEAP_SLACK);

    static struct server server;
    struct error err;
    int r = serve(&server, argc, argv, &err);
    if (r < 0)
        log_line("%s", err.message);
    shut_down(&server);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
