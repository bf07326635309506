#include "gateway/opening.h"

#include <sys/socket.h>

#include "gateway/dial.h"
#include "gateway/greeting.h"
#include "gateway/inspection.h"
#include "gateway/splice.h"

enum {
    HTTP_PORT = 80,
    HTTPS_PORT = 443,
    /* How long a refused client has to show that it could understand an explanation. On the web's ports it
     * surely can, and a runtime that has only just started may be slow to. */
    REFUSED_WAIT_MS = 150,
    REFUSED_WEB_WAIT_MS = 2000,
    /* Each look parses from the start. */
    LOOKS_MAX = 100,
};

/* There the client speaks first, and it must be TLS or HTTP. Elsewhere it may be anything. */
static bool is_web(const struct flow *flow)
{
    const struct destination *destination = &flow->attempt.destination;
    return !destination->host.is_address &&
           (destination->port == HTTP_PORT || destination->port == HTTPS_PORT);
}

/* Returns FLOW_MOVED with all that there is to know, FLOW_WAITS, or FLOW_FINISHED if the guest left silently.
 */
static int look_at_greeting(struct flow *flow, bool patiently, struct greeting *ret_greeting)
{
    static uint8_t bytes[GREETING_SIZE_MAX];
    struct transport *guest = &flow->guest.transport;
    if (!guest->readable)
        return FLOW_WAITS;
    transport_check_hangup(guest);
    ssize_t size = recv(guest->fd, bytes, sizeof(bytes), MSG_PEEK);
    if (size == 0 || (size < 0 && errno != EAGAIN))
        return size == 0 ? FLOW_FINISHED : negative_errno();

    *ret_greeting = size > 0 ? greeting_read(bytes, (size_t)size) : (struct greeting){0};
    if (ret_greeting->complete)
        return FLOW_MOVED;
    bool no_more = size == sizeof(bytes) || guest->hung_up || ++flow->greeting_looks > LOOKS_MAX;
    if (size > 0 && ret_greeting->protocol == PROTOCOL_UNDECIDED && (no_more || !patiently))
        ret_greeting->protocol = PROTOCOL_OTHER;
    else if (size > 0 && no_more)
        ret_greeting->malformed = true;
    else
        guest->readable = false;
    return guest->readable;
}

static void report(struct flow *flow)
{
    report_refusal(flow->tenant, "connection", &flow->attempt, NULL, &flow->refusal);
}

/* With `strictly`, it must be TLS or HTTP. A connection straight to an address has no name to disagree with.
 */
static bool greeting_agrees(struct flow *flow, const struct greeting *greeting, bool strictly)
{
    const struct destination *destination = &flow->attempt.destination;
    if (destination->host.is_address && !strictly)
        return true;
    if (greeting->malformed || (strictly && greeting->protocol == PROTOCOL_OTHER))
        refusal_deny(&flow->refusal, NULL, "names_must_agree",
                     "a connection to %s did not begin with sound TLS or HTTP/1",
                     destination_format(destination).text);
    else if (greeting->names_host)
        (void)judge_claimed_host(destination, &greeting->host, greeting->port, &flow->refusal);
    else if (greeting->protocol == PROTOCOL_TLS && is_web(flow))
        refusal_deny(&flow->refusal, NULL, "names_must_agree", "a TLS connection to %s named no server",
                     destination_format(destination).text);
    report(flow);
    return !flow->refusal.status;
}

static int begin_http(struct flow *flow, const struct greeting *greeting)
{
    if (greeting->malformed || greeting->protocol == PROTOCOL_OTHER)
        return -EPERM;
    const struct host *expected = greeting->names_host ? &greeting->host : &flow->attempt.destination.host;
    int r =
        greeting->protocol == PROTOCOL_TLS
            ? side_start_tls(&flow->guest, authority_impersonate(&flow->tenant->gateway->authority, expected))
            : 0;
    return r < 0 ? r : inspection_begin(flow);
}

static int stage_refusing(struct flow *flow)
{
    struct greeting greeting = {0};
    int r = look_at_greeting(flow, true, &greeting);
    if (r == FLOW_WAITS && flow_is_overdue(flow))
        return -EPERM;
    return r == FLOW_MOVED ? begin_http(flow, &greeting) : r;
}

/* An outage is left to look like one. Only a denial is worth opening TLS for. */
static int begin_refusing(struct flow *flow)
{
    if (flow->refusal.status != 403)
        return -EHOSTUNREACH;
    flow->spliced = false;
    flow->guest.transport.readable = true;
    dial_hang_up(flow);
    flow_enter(flow, stage_refusing, is_web(flow) ? REFUSED_WEB_WAIT_MS : REFUSED_WAIT_MS);
    return FLOW_MOVED;
}

static int stage_dialled(struct flow *flow)
{
    if (flow->refusal.status)
        return begin_refusing(flow);
    const struct egress_rule *rule = judge_attempt(flow->tenant, &flow->attempt, &flow->refusal);
    if (!rule)
        return -EPERM;
    report_allowed(flow->tenant, &flow->attempt, rule);
    flow_enter(flow, stage_splicing, 0);
    return FLOW_MOVED;
}

static int begin_splicing(struct flow *flow)
{
    flow->spliced = true;
    flow_enter(flow, stage_dialled, 0);
    return dial_begin(flow, DIAL_BYTES);
}

static int stage_greeting(struct flow *flow)
{
    struct greeting greeting = {0};
    int r = look_at_greeting(flow, true, &greeting);
    if (r != FLOW_MOVED)
        return r;
    flow->greeting_checked = true;
    /* Plain HTTP is always read, which costs little, and holds each later request to the same host. */
    if (greeting_agrees(flow, &greeting, true) && greeting.protocol == PROTOCOL_TLS &&
        !needs_inspection(flow->tenant, &flow->attempt.destination))
        return begin_splicing(flow);
    return begin_http(flow, &greeting);
}

int stage_opening(struct flow *flow)
{
    if (!judge_attempt(flow->tenant, &flow->attempt, &flow->refusal)) {
        report(flow);
        return begin_refusing(flow);
    }
    if (!is_web(flow) && !needs_inspection(flow->tenant, &flow->attempt.destination))
        return begin_splicing(flow);
    flow_enter(flow, stage_greeting, 0);
    return FLOW_MOVED;
}

int opening_check_late_greeting(struct flow *flow)
{
    struct greeting greeting = {0};
    int r = look_at_greeting(flow, false, &greeting);
    if (r <= FLOW_WAITS)
        return r;
    if (r == FLOW_MOVED && !greeting_agrees(flow, &greeting, false))
        return begin_refusing(flow);
    flow->greeting_checked = true;
    return FLOW_MOVED;
}
