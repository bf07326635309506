/* The server's end of the link to the gateway. It connects again whenever the link closes. */
#pragma once

#include <sys/queue.h>

#include "base/error.h"
#include "wire/packet_link.h"

enum {
    GATEWAY_ABSENT = EHOSTDOWN, /* none came in time, or it went away before it replied */
    GATEWAY_SILENT = ECOMM,     /* it is there, and did not reply in time */
    GATEWAY_PATIENCE_MS = 5000,
    /* A gateway that hangs must not hold up the end of every command for long. */
    GATEWAY_REPORTS_PATIENCE_MS = 2000,
};

/* `code` is 0 or a negative errno, which `message` then explains. Runs once, from the loop. */
typedef void gateway_reply(void *owner, int code, const char *message, json_t *result);

/* Lives in its owner. A zeroed one is idle. */
struct gateway_request {
    struct gateway_link *link; /* NULL while it is idle */
    gateway_reply *on_reply;
    void *owner;
    json_int_t id;
    json_t *packet; /* until it is sent; a ping's is kept for the next gateway */
    bool is_ping;
    bool sent;
    int64_t give_up_ms;
    TAILQ_ENTRY(gateway_request) entry;
};

struct gateway_callbacks {
    /* What this sends goes ahead of the requests that were waiting for a gateway. */
    void (*on_hello)(void *owner);
    /* What this sends goes after them. */
    void (*on_caught_up)(void *owner);
    /* `sandbox` may be NULL. */
    void (*on_event)(void *owner, const char *sandbox, const char *type, json_t *detail);
};

struct gateway_link {
    bool greeted;       /* a gateway is there */
    char *certificates; /* from the latest hello, or NULL before the first */

    /* Private. */
    struct event_base *loop;
    int state_directory;
    const struct gateway_callbacks *callbacks;
    void *owner;
    struct packet_link *packets;
    int connect_failure; /* the last that was logged */
    struct event *timer;
    json_int_t last_id;
    TAILQ_HEAD(, gateway_request) requests;
};

/* `link` comes zeroed, and must be stopped either way, once its requests have been cancelled. */
must_check int gateway_link_start(struct gateway_link *link, struct event_base *loop, int state_directory,
                                  const struct gateway_callbacks *callbacks, void *owner, struct error *err);
void gateway_link_stop(struct gateway_link *link);

/* Takes `packet`, which is dropped if no gateway is there. */
void gateway_tell(struct gateway_link *link, json_t *packet);

/* Takes `packet`, and cancels what `request` was waiting for. If no gateway is there, it waits for one. */
void gateway_ask(struct gateway_link *link, struct gateway_request *request, json_t *packet,
                 gateway_reply *on_reply, void *owner);

/* Likewise, and takes `fd`. A gateway must be there. */
void gateway_hand_over(struct gateway_link *link, struct gateway_request *request, json_t *packet, int fd,
                       gateway_reply *on_reply, void *owner);

/* The link keeps order both ways. So by the reply, the gateway has acted on all that it was sent before, and
 * all that it had reported has been delivered. If the link closes, the next one is asked. */
void gateway_ping(struct gateway_link *link, struct gateway_request *request, int64_t patience_ms,
                  gateway_reply *on_reply, void *owner);

/* Whether a ping could bring more events. All that a lost gateway sent was read before its link closed. */
static inline bool gateway_may_have_reports(const struct gateway_link *link)
{
    return link->greeted || !link->certificates;
}

void gateway_request_cancel(struct gateway_request *request);

static inline bool gateway_request_pending(const struct gateway_request *request)
{
    return request->link != NULL;
}
