#include "gateway/resolver.h"

#include <ares.h>
#include <sys/queue.h>

#include "base/log.h"
#include "gateway/judge.h"

enum {
    TIMEOUT_MS = 1500,
    TRIES = 2,
    PENDING_MAX = 16384,
};

struct watched_socket {
    struct event *event;
    LIST_ENTRY(watched_socket) entry;
};

struct resolver {
    struct event_base *loop;
    ares_channel channel;
    struct event *timer;
    LIST_HEAD(, watched_socket) sockets;
    size_t pending_count;
};

/* c-ares cannot cancel one query, so this outlives a lookup that is. */
struct pending_lookup {
    struct resolver *resolver;
    struct lookup *lookup;
    struct event *wake;
};

static void set_timer(struct resolver *resolver)
{
    struct timeval delay;
    if (ares_timeout(resolver->channel, NULL, &delay) && evtimer_add(resolver->timer, &delay) < 0)
        log_line("a lookup may never time out");
}

static void on_event(evutil_socket_t socket, short events, void *context)
{
    struct resolver *resolver = context;
    ares_process_fd(resolver->channel, events & EV_READ ? socket : ARES_SOCKET_BAD,
                    events & EV_WRITE ? socket : ARES_SOCKET_BAD);
    set_timer(resolver);
}

static void on_socket_state(void *context, ares_socket_t socket, int readable, int writable)
{
    struct resolver *resolver = context;
    struct watched_socket *watched;
    LIST_FOREACH (watched, &resolver->sockets, entry)
        if (event_get_fd(watched->event) == socket)
            break;
    if (watched) {
        LIST_REMOVE(watched, entry);
        event_free(watched->event);
        free(watched);
    }

    /* If it cannot be watched, its queries time out. */
    short events = (short)((readable ? EV_READ : 0) | (writable ? EV_WRITE : 0));
    if (!events || !(watched = malloc(sizeof(*watched))))
        return;
    watched->event = event_new(resolver->loop, socket, (short)(events | EV_PERSIST), on_event, resolver);
    if (!watched->event) {
        free(watched);
        return;
    }
    LIST_INSERT_HEAD(&resolver->sockets, watched, entry);
    (void)event_add(watched->event, NULL);
}

int resolver_new(struct event_base *loop, const struct upstream_settings *settings,
                 struct resolver **ret_resolver, struct error *err)
{
    struct resolver *resolver = *ret_resolver = calloc(1, sizeof(*resolver));
    if (!resolver || !(resolver->timer = evtimer_new(loop, on_event, resolver)))
        return fail(err, -ENOMEM, "start the resolver");
    resolver->loop = loop;

    /* With search domains, the name that is resolved would not be the one that was judged. */
    struct ares_options options = {.flags = ARES_FLAG_NOSEARCH | ARES_FLAG_NOALIASES,
                                   .timeout = TIMEOUT_MS,
                                   .tries = TRIES,
                                   .sock_state_cb = on_socket_state,
                                   .sock_state_cb_data = resolver};
    int status = ares_init_options(&resolver->channel, &options,
                                   ARES_OPT_FLAGS | ARES_OPT_TIMEOUTMS | ARES_OPT_TRIES | ARES_OPT_DOMAINS |
                                       ARES_OPT_SOCK_STATE_CB);
    autofree_buffer struct buffer servers = {0};
    for (size_t i = 0; i < settings->dns_count; i++)
        buffer_printf(&servers, "%s%s", i > 0 ? "," : "", destination_format(&settings->dns[i]).text);
    if (status == ARES_SUCCESS && settings->dns_count > 0)
        status = servers.failed ? ARES_ENOMEM
                                : ares_set_servers_ports_csv(resolver->channel, buffer_string(&servers));
    return status == ARES_SUCCESS ? 0 : refuse(err, -EIO, "start the resolver: %s", ares_strerror(status));
}

void resolver_free(struct resolver *resolver)
{
    if (!resolver)
        return;
    if (resolver->channel)
        ares_destroy(resolver->channel);
    if (resolver->timer)
        event_free(resolver->timer);
    free(resolver);
}

static void gather(struct lookup *lookup, const struct ares_addrinfo *answer, int family, size_t limit)
{
    for (const struct ares_addrinfo_node *node = answer->nodes; node && lookup->count < limit;
         node = node->ai_next)
        if (node->ai_family == family)
            lookup->addresses[lookup->count++] = address_of_socket(node->ai_addr);
}

static void on_answer(void *context, int status, int timeouts, struct ares_addrinfo *answer)
{
    autofree struct pending_lookup *pending = context;
    struct lookup *lookup = pending->lookup;
    pending->resolver->pending_count--;
    if (lookup) {
        *lookup = (struct lookup){.done = true};
        if (status == ARES_SUCCESS) {
            gather(lookup, answer, AF_INET, ANSWERS_MAX - 2);
            gather(lookup, answer, AF_INET6, ANSWERS_MAX);
        }
        if (lookup->count == 0)
            lookup->failure = ares_strerror(status == ARES_SUCCESS ? ARES_ENODATA : status);
        event_active(pending->wake, 0, 0);
    }
    if (answer)
        ares_freeaddrinfo(answer);
}

void lookup_start(struct resolver *resolver, struct lookup *lookup, const struct host *host,
                  struct event *wake)
{
    if (host->is_address) {
        *lookup = (struct lookup){.done = true, .addresses = {host->address}, .count = 1};
        return;
    }
    struct pending_lookup *pending = resolver->pending_count < PENDING_MAX ? malloc(sizeof(*pending)) : NULL;
    if (!pending) {
        *lookup = (struct lookup){.done = true, .failure = "too many lookups are under way"};
        return;
    }
    *pending = (struct pending_lookup){resolver, lookup, wake};
    *lookup = (struct lookup){.pending = pending};
    resolver->pending_count++;
    /* Sorting would connect a socket to each address, before any has been judged. */
    const struct ares_addrinfo_hints hints = {
        .ai_flags = ARES_AI_NOSORT, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
    ares_getaddrinfo(resolver->channel, host->text, NULL, &hints, on_answer, pending);
    set_timer(resolver);
}

void lookup_cancel(struct lookup *lookup)
{
    if (lookup->pending)
        lookup->pending->lookup = NULL;
    *lookup = (struct lookup){0};
}
