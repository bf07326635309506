/* The gateway. The launcher starts it, as a user of its own, with its two sockets and its key. */
#include <fcntl.h>
#include <malloc.h>
#include <openssl/pem.h>
#include <signal.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/paths.h"
#include "gateway/control.h"
#include "gateway/dial.h"
#include "gateway/secret_requests.h"
#include "policy/confine.h"
#include "policy/files.h"
#include "wire/packet_link.h"

enum {
    TICK_US = 250000,
    TICKS_BETWEEN_COUNTS = 4,
    /* For the resolver, the operator, and files. */
    OWN_DESCRIPTORS = 128,
    HEAP_SLACK = 8 << 20,
};

struct service {
    struct gateway gateway;
    struct http_server *operator_socket;
    struct event *link_socket;
    struct event *tick;
    struct event *stop;
    unsigned ticks;
};

static int open_folder(int parent, const char *name, struct error *err)
{
    int folder = mkdirat(parent, name, 0700) < 0 && errno != EEXIST ? negative_errno()
                                                                    : open_directory_at(parent, name);
    return folder < 0 ? fail(err, folder, "open %s/" GATEWAY_DIRECTORY "/%s", state_directory(), name)
                      : folder;
}

static int open_state(struct gateway *gateway, struct error *err)
{
    autoclose int key = GATEWAY_FD_SEALING_KEY;
    if (pread(key, gateway->sealed.key, SEALING_KEY_SIZE, 0) != SEALING_KEY_SIZE)
        return refuse(err, -EINVAL, "%s/" SEALING_KEY_NAME " is cut short; restore it from a backup",
                      config_directory());

    /* The lock is held for good. A gateway whose launcher was killed may take a moment to follow it. */
    int home = open_directory_at(AT_FDCWD, GATEWAY_DIRECTORY);
    if (home < 0 || flock(home, LOCK_EX) < 0)
        return fail_errno(err, "open %s/" GATEWAY_DIRECTORY, state_directory());
    int r = gateway->names_directory = open_folder(home, "names", err);
    if (r < 0 || (r = gateway->sealed.directory = open_folder(home, "sealed", err)) < 0)
        return r;
    if ((r = authority_open(&gateway->authority, &gateway->sealed, err)) < 0 ||
        (r = vault_open(&gateway->vault, &gateway->sealed, err)) < 0)
        return fail_within(err, r, "%s/" GATEWAY_DIRECTORY "/sealed", state_directory());
    return 0;
}

/* A spliced connection shows the guest the server's own certificate, so it needs the operator's roots too.
 * Only certificates are copied, as the file might hold a key as well. */
static int list_trusted(struct gateway *gateway, struct error *err)
{
    struct buffer *trusted = &gateway->trusted;
    buffer_append_string(trusted, buffer_string(&gateway->authority.certificate_pem));
    BIO *file = gateway->upstream.ca_file[0] ? BIO_new_file(gateway->upstream.ca_file, "r") : NULL;
    for (X509 *certificate; file && (certificate = PEM_read_bio_X509(file, NULL, NULL, NULL));
         X509_free(certificate))
        append_pem(trusted, certificate, NULL);
    BIO_free(file);
    if (trusted->failed || trusted->length > TRUSTED_SIZE_MAX)
        return refuse(err, -E2BIG,
                      "upstream.ca_file: it has more than about 20 certificates; the system's roots are "
                      "trusted anyway, so list only your own");
    return 0;
}

static int open_upstream(struct gateway *gateway, struct error *err)
{
    struct settings settings;
    int r = settings_load(&settings, err);
    if (r < 0)
        return r;
    gateway->upstream = settings.upstream;
    struct rlimit files;
    if (getrlimit(RLIMIT_NOFILE, &files) < 0)
        return fail_errno(err, "read the limit on open files");
    gateway->free_descriptors = files.rlim_cur > OWN_DESCRIPTORS ? files.rlim_cur - OWN_DESCRIPTORS : 0;
    r = upstream_tls_new(&gateway->upstream, &gateway->upstream_tls, err);
    if (r < 0 || (r = list_trusted(gateway, err)) < 0)
        return r;
    return resolver_new(gateway->loop, &gateway->upstream, &gateway->resolver, err);
}

static void on_tick(evutil_socket_t fd, short events, void *context)
{
    struct service *service = context;
    control_refresh_policies(&service->gateway);
    if (++service->ticks % TICKS_BETWEEN_COUNTS != 0)
        return;
    struct tenant *tenant;
    LIST_FOREACH (tenant, &service->gateway.tenants, entry)
        report_finish(tenant);
}

static void on_stop(evutil_socket_t number, short events, void *loop)
{
    (void)event_base_loopbreak(loop);
}

static int listen_for_work(struct service *service, struct error *err)
{
    static const struct http_limits limits = {.head_size = 4096,
                                              .header_count = 32,
                                              .connections = 16,
                                              .head_timeout_ms = 10000,
                                              .body_timeout_ms = 10000,
                                              .write_timeout_ms = 10000,
                                              .idle_timeout_ms = 10000};
    struct gateway *gateway = &service->gateway;
    struct event_base *loop = gateway->loop;
    service->link_socket =
        event_new(loop, GATEWAY_FD_LINK_SOCKET, EV_READ | EV_PERSIST, control_on_connection, gateway);
    service->tick = event_new(loop, -1, EV_PERSIST, on_tick, service);
    service->stop = evsignal_new(loop, SIGTERM, on_stop, loop);
    sigset_t stop;
    if (!service->link_socket || !service->tick || !service->stop ||
        event_add(service->link_socket, NULL) < 0 ||
        evtimer_add(service->tick, &(struct timeval){.tv_usec = TICK_US}) < 0 ||
        evsignal_add(service->stop, NULL) < 0 || signal(SIGPIPE, SIG_IGN) == SIG_ERR ||
        sigemptyset(&stop) < 0 || sigaddset(&stop, SIGTERM) < 0 || sigprocmask(SIG_UNBLOCK, &stop, NULL) < 0)
        return fail(err, -ENOMEM, "watch for work");
    int r = http_server_new(loop, &limits, serve_operator, gateway, &service->operator_socket, err);
    return r < 0 ? r : http_server_listen(service->operator_socket, GATEWAY_FD_SECRETS_SOCKET, err);
}

static int serve(struct service *service, struct error *err)
{
    struct gateway *gateway = &service->gateway;
    int r = confine_self(err);
    if (r < 0)
        return r;
    gateway->loop = event_base_new();
    gateway->unsent_events = json_array();
    if (!gateway->loop || !gateway->unsent_events)
        return fail(err, -ENOMEM, "create the event loop");
    if ((r = open_state(gateway, err)) < 0 || (r = open_upstream(gateway, err)) < 0 ||
        (r = listen_for_work(service, err)) < 0)
        return r;
    return event_base_dispatch(gateway->loop) < 0 ? fail(err, -EIO, "run the event loop") : 0;
}

static void shut_down(struct service *service)
{
    struct gateway *gateway = &service->gateway;
    for (struct tenant *tenant = LIST_FIRST(&gateway->tenants), *next; tenant; tenant = next) {
        next = LIST_NEXT(tenant, entry);
        tenant_free(tenant);
    }
    if (service->operator_socket)
        http_server_free(service->operator_socket);
    packet_link_free(gateway->server);
    resolver_free(gateway->resolver);
    SSL_CTX_free(gateway->upstream_tls);
    buffer_free(&gateway->trusted);
    authority_close(&gateway->authority);
    vault_close(&gateway->vault);
    policy_cache_free(&gateway->policies);
    json_decref(gateway->unsent_events);
    struct event *events[] = {service->link_socket, service->tick, service->stop};
    for (size_t i = 0; i < COUNT_OF(events); i++)
        if (events[i])
            event_free(events[i]);
    if (gateway->loop)
        event_base_free(gateway->loop);
}

int main(void)
{
    log_set_program("berm-gateway");
    (void)umask(077);
    /* Buffers come and go with each burst. Left alone, malloc would map and unmap every one. */
    (void)mallopt(M_MMAP_THRESHOLD, HEAP_SLACK);
    (void)mallopt(M_TRIM_THRESHOLD, HEAP_SLACK);

    static struct service service;
    struct error err;
    int r = serve(&service, &err);
    if (r < 0)
        log_line("%s", err.message);
    shut_down(&service);
    return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
