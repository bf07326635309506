#include "sandbox/gateway_link.h"

#include <sys/socket.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "base/unix_socket.h"
#include "wire/gateway_protocol.h"

enum {
    CHECK_INTERVAL_US = 100000,
    ERRNO_MAX = 4095,
};

/* It runs while there is a request to give up on, or a connection to make. */
static void arm_timer(struct gateway_link *link)
{
    if (!evtimer_pending(link->timer, NULL) &&
        evtimer_add(link->timer, &(struct timeval){.tv_usec = CHECK_INTERVAL_US}) < 0)
        log_line("the link to the gateway has lost its timer");
}

void gateway_request_cancel(struct gateway_request *request)
{
    if (request->link)
        TAILQ_REMOVE(&request->link->requests, request, entry);
    request->link = NULL;
    json_decref(move_pointer(request->packet));
}

static void conclude(struct gateway_request *request, int code, const char *message, json_t *result)
{
    gateway_request_cancel(request);
    request->on_reply(request->owner, code, message, result);
}

/* A packet that could not be made breaks the link, and the next one starts afresh. */
static void send_request(struct gateway_request *request, int fd)
{
    request->sent = true;
    packet_link_send(request->link->packets,
                     request->is_ping ? json_incref(request->packet) : move_pointer(request->packet), fd);
}

static void enqueue(struct gateway_link *link, struct gateway_request *request, json_t *packet,
                    gateway_reply *on_reply, void *owner)
{
    gateway_request_cancel(request);
    *request = (struct gateway_request){.link = link,
                                        .on_reply = on_reply,
                                        .owner = owner,
                                        .id = ++link->last_id,
                                        .packet = packet,
                                        .give_up_ms = clock_boot_ms() + GATEWAY_PATIENCE_MS};
    if (json_object_set_new(packet, "id", json_integer(request->id)) < 0)
        json_decref(move_pointer(request->packet));
    TAILQ_INSERT_TAIL(&link->requests, request, entry);
    arm_timer(link);
}

void gateway_ask(struct gateway_link *link, struct gateway_request *request, json_t *packet,
                 gateway_reply *on_reply, void *owner)
{
    enqueue(link, request, packet, on_reply, owner);
    if (link->greeted)
        send_request(request, -1);
}

void gateway_hand_over(struct gateway_link *link, struct gateway_request *request, json_t *packet, int fd,
                       gateway_reply *on_reply, void *owner)
{
    enqueue(link, request, packet, on_reply, owner);
    send_request(request, fd);
}

void gateway_ping(struct gateway_link *link, struct gateway_request *request, int64_t patience_ms,
                  gateway_reply *on_reply, void *owner)
{
    enqueue(link, request, json_pack("{ss}", "type", "ping"), on_reply, owner);
    request->is_ping = true;
    request->give_up_ms = clock_boot_ms() + patience_ms;
    if (link->greeted)
        send_request(request, -1);
}

void gateway_tell(struct gateway_link *link, json_t *packet)
{
    if (link->greeted)
        packet_link_send(link->packets, packet, -1);
    else
        json_decref(packet);
}

static void take_hello(struct gateway_link *link, const char *certificates)
{
    char *copy = certificates && strlen(certificates) <= TRUSTED_SIZE_MAX ? strdup(certificates) : NULL;
    if (!copy) {
        log_line("the gateway's certificates cannot be used");
        packet_link_send(link->packets, NULL, -1); /* which closes it */
        return;
    }
    free(link->certificates);
    link->certificates = copy;
    link->greeted = true;
    link->callbacks->on_hello(link->owner);
    struct gateway_request *request;
    TAILQ_FOREACH (request, &link->requests, entry)
        if (!request->sent)
            send_request(request, -1);
    link->callbacks->on_caught_up(link->owner);
}

static void take_reply(struct gateway_link *link, const json_t *packet)
{
    json_int_t id = json_integer_value(json_object_get(packet, "id"));
    json_int_t code = json_integer_value(json_object_get(packet, "code"));
    const char *message = json_string_member(packet, "message");
    struct gateway_request *request;
    TAILQ_FOREACH (request, &link->requests, entry)
        if (request->id == id && request->sent)
            break;
    if (!request)
        return;
    if (code == 0 || request->is_ping)
        conclude(request, 0, "", json_object_get(packet, "result"));
    else
        conclude(request, code > 0 && code <= ERRNO_MAX ? -(int)code : -EIO, message ? message : "", NULL);
}

static void on_packet(void *owner, json_t *packet, int *fd)
{
    struct gateway_link *link = owner;
    const char *type = json_string_member(packet, "type");
    const char *event = json_string_member(packet, "event");
    json_t *detail = json_object_get(packet, "detail");
    if (!type)
        return;
    if (string_equal(type, "hello") && !link->greeted)
        take_hello(link, json_string_member(packet, "ca"));
    else if (string_equal(type, "reply"))
        take_reply(link, packet);
    else if (string_equal(type, "event") && event && json_is_object(detail))
        link->callbacks->on_event(link->owner, json_string_member(packet, "sandbox"), event, detail);
}

static void connect_to_gateway(struct gateway_link *link);

static void on_closed(void *owner)
{
    struct gateway_link *link = owner;
    bool was_greeted = link->greeted;
    link->greeted = false;
    packet_link_free(move_pointer(link->packets));

    /* From the top again after each, since one may cancel or add others. */
    for (struct gateway_request *request = TAILQ_FIRST(&link->requests); request;) {
        if (request->sent && !request->is_ping) {
            conclude(request, -GATEWAY_ABSENT, "the gateway stopped before it answered", NULL);
            request = TAILQ_FIRST(&link->requests);
        } else {
            request->sent = false;
            request = TAILQ_NEXT(request, entry);
        }
    }
    if (was_greeted)
        connect_to_gateway(link);
    else
        arm_timer(link);
}

/* The launcher holds the socket, so this succeeds with no gateway there, and the next one finds it. */
static void connect_to_gateway(struct gateway_link *link)
{
    static const struct packet_callbacks callbacks = {on_packet, on_closed};
    int socket =
        unix_connect_at(link->state_directory, GATEWAY_LINK_SOCKET_NAME, SOCK_SEQPACKET | SOCK_NONBLOCK);
    if (socket < 0 && socket != link->connect_failure)
        log_line("connect to the gateway: %s; trying again", strerror(-socket));
    link->connect_failure = socket < 0 ? socket : 0;
    link->packets = socket >= 0 ? packet_link_new(link->loop, socket, &callbacks, link) : NULL;
    if (!link->packets)
        arm_timer(link);
}

static void on_timer(evutil_socket_t fd, short events, void *context)
{
    struct gateway_link *link = context;
    if (!link->packets)
        connect_to_gateway(link);
    int64_t now = clock_boot_ms();
    for (struct gateway_request *request = TAILQ_FIRST(&link->requests); request;) {
        if (now < request->give_up_ms) {
            request = TAILQ_NEXT(request, entry);
            continue;
        }
        if (link->greeted)
            conclude(request, -GATEWAY_SILENT, "the gateway did not answer in time", NULL);
        else
            conclude(request, -GATEWAY_ABSENT, "the gateway is not running", NULL);
        request = TAILQ_FIRST(&link->requests);
    }
    if (!TAILQ_EMPTY(&link->requests))
        arm_timer(link);
}

int gateway_link_start(struct gateway_link *link, struct event_base *loop, int state_directory,
                       const struct gateway_callbacks *callbacks, void *owner, struct error *err)
{
    *link = (struct gateway_link){.loop = loop,
                                  .state_directory = state_directory,
                                  .callbacks = callbacks,
                                  .owner = owner,
                                  .timer = evtimer_new(loop, on_timer, link)};
    TAILQ_INIT(&link->requests);
    if (!link->timer)
        return fail(err, -ENOMEM, "connect to the gateway");
    connect_to_gateway(link);
    return 0;
}

void gateway_link_stop(struct gateway_link *link)
{
    link->greeted = false;
    packet_link_free(move_pointer(link->packets));
    if (link->timer)
        event_free(move_pointer(link->timer));
    free(move_pointer(link->certificates));
}
