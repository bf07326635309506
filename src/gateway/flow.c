#include "gateway/flow.h"

#include <netinet/in.h>
#include <openssl/ssl.h>
#include <sys/param.h>

#include "base/clock.h"
#include "gateway/dial.h"
#include "gateway/dns.h"
#include "gateway/inspection.h"
#include "gateway/opening.h"
#include "wire/network_layout.h"

enum {
    /* Then other flows have their turn. */
    STEPS_IN_TURN = 16,
    READS_IN_STEP = 32,
    LINGER_MS = 2000,

    /* In bytes of data. */
    TLS_MESSAGE_COST = 64 * 1024,
    TLS_CREDIT_MAX = 100 * TLS_MESSAGE_COST,
};

/* OpenSSL handles key updates and refuses renegotiations for as long as they keep coming, all within one
 * read. Only a shutdown makes it return. */
static void on_tls_message(int sent, int version, int type, const void *data, size_t size, SSL *session,
                           void *context)
{
    struct side *side = context;
    if (type != SSL3_RT_HANDSHAKE && type != SSL3_RT_ALERT)
        return;
    side->tls_credit -= TLS_MESSAGE_COST;
    if (side->tls_credit < 0)
        SSL_set_shutdown(session, SSL_RECEIVED_SHUTDOWN);
}

int side_start_tls(struct side *side, SSL *session)
{
    int r = transport_start_tls(&side->transport, session);
    if (r < 0)
        return r;
    side->tls_credit = TLS_CREDIT_MAX;
    SSL_set_msg_callback(session, on_tls_message);
    (void)SSL_set_msg_callback_arg(session, side);
    return 0;
}

static void earn_credit(struct side *side, ssize_t count)
{
    if (count > 0 && side->tls_credit >= 0)
        side->tls_credit = MIN(side->tls_credit + count, TLS_CREDIT_MAX);
}

bool side_fill(struct side *side)
{
    bool moved = false;
    for (int i = 0; i < READS_IN_STEP && side->transport.fd >= 0 && side->transport.readable &&
                    !side->input_ended && side->in.length < FLOW_BUFFER_SIZE;
         i++) {
        static uint8_t chunk[FLOW_BUFFER_SIZE];
        ssize_t count = transport_read(&side->transport, chunk, sizeof(chunk));
        earn_credit(side, count);
        if (side->tls_credit < 0)
            count = -EPROTO;
        if (count == -EAGAIN)
            break;
        if (count > 0)
            buffer_append(&side->in, chunk, (size_t)count);
        side->failure = side->in.failed ? -ENOMEM : (int)MIN(count, 0);
        side->input_ended = count == 0 || side->failure;
        moved = true;
    }
    return moved;
}

int side_flush(struct side *side)
{
    if (side->out.failed)
        return -ENOMEM;
    if (side->out.length == 0 || !side->transport.writable)
        return FLOW_WAITS;
    ssize_t count = transport_write(&side->transport, &side->out);
    earn_credit(side, count);
    return count < 0 ? (int)count : count > 0;
}

void side_end_output(struct side *side)
{
    if (!side->output_ended && !side->failure)
        transport_end_output(&side->transport);
    side->output_ended = true;
}

void side_close(struct side *side)
{
    transport_close(&side->transport);
    buffer_free(&side->in);
    buffer_free(&side->out);
    *side = (struct side){.transport.fd = -1};
}

static void free_flow(struct flow *flow)
{
    dial_cancel(flow);
    inspection_free(flow);
    side_close(&flow->guest);
    side_close(&flow->upstream);
    if (flow->wake)
        event_free(flow->wake);
    LIST_REMOVE(flow, entry);
    tenant_release_connection(flow->tenant);
    free(flow);
}

void flow_cut(struct flow *flow)
{
    transport_reset_on_close(&flow->guest.transport);
    if (flow->upstream.transport.fd >= 0)
        transport_reset_on_close(&flow->upstream.transport);
    free_flow(flow);
}

void flow_enter(struct flow *flow, flow_step *stage, int64_t timeout_ms)
{
    flow->stage = stage;
    flow->deadline_ms = timeout_ms ? clock_boot_ms() + timeout_ms : 0;
}

bool flow_is_overdue(const struct flow *flow)
{
    return flow->deadline_ms && clock_boot_ms() >= flow->deadline_ms;
}

/* A timer, since an event that is activated would run before the loop looks at any other socket. */
static int wake_later(struct flow *flow, bool at_once)
{
    if (!at_once && !flow->deadline_ms)
        return 0;
    int64_t ms = at_once ? 0 : MAX(flow->deadline_ms - clock_boot_ms(), 1);
    struct timeval delay = {.tv_sec = ms / 1000, .tv_usec = ms % 1000 * 1000};
    return evtimer_add(flow->wake, &delay);
}

void flow_advance(void *context)
{
    struct flow *flow = context;
    int r = FLOW_MOVED;
    for (int i = 0; i < STEPS_IN_TURN && r == FLOW_MOVED; i++)
        r = flow->dial.step ? flow->dial.step(flow) : flow->stage(flow);
    if (r == FLOW_FINISHED) {
        free_flow(flow);
    } else if (r < 0 || wake_later(flow, r == FLOW_MOVED) < 0) {
        flow_cut(flow);
    } else if (r == FLOW_WAITS) {
        struct buffer *buffers[] = {&flow->guest.in, &flow->guest.out, &flow->upstream.in,
                                    &flow->upstream.out};
        for (size_t i = 0; i < COUNT_OF(buffers); i++)
            buffer_trim(buffers[i]);
    }
}

static void on_wake(evutil_socket_t fd, short events, void *flow)
{
    flow_advance(flow);
}

/* Input is dropped until the guest closes, since a close with input unread is a reset, which could overtake
 * the reply. */
int stage_closing(struct flow *flow)
{
    struct side *guest = &flow->guest;
    bool moved = side_fill(guest);
    buffer_truncate(&guest->in, 0);
    int r = side_flush(guest);
    if (r < 0)
        return r;
    if (guest->out.length == 0 && !guest->output_ended) {
        side_end_output(guest);
        flow_enter(flow, stage_closing, LINGER_MS);
    }
    if (guest->output_ended && (guest->input_ended || flow_is_overdue(flow)))
        return FLOW_FINISHED;
    return moved || r;
}

static int stage_dns(struct flow *flow)
{
    struct side *guest = &flow->guest;
    bool moved = side_fill(guest);
    int answered = guest->out.length == 0 ? dns_answer_stream(flow->tenant, &guest->in, &guest->out) : 0;
    int sent = answered < 0 ? answered : side_flush(guest);
    if (sent < 0)
        return sent;
    moved |= answered || sent;
    return !moved && guest->input_ended && guest->out.length == 0 ? FLOW_FINISHED : moved;
}

void flow_judge_again(struct flow *flow)
{
    if (flow->stage == stage_dns || flow->refusal.status)
        return;
    struct refusal refusal = {0};
    const struct tenant *tenant = flow->tenant;
    const struct attempt *attempt = &flow->attempt;
    /* Between requests no rule is in force, and each address is judged when it is next used. */
    bool idle = flow->inspection && !attempt->method;
    if (idle)
        dial_hang_up(flow);
    const struct egress_rule *rule = judge_attempt(tenant, attempt, &refusal);
    bool allowed =
        rule && (flow->dial.address_known ? judge_address(tenant, attempt, &flow->dial.address, &refusal)
                                          : !dial_lacks_address(flow, rule));
    if (allowed && !(flow->spliced && needs_inspection(tenant, &attempt->destination)))
        return;
    report_refusal(flow->tenant, attempt->method ? "request" : "connection", attempt, NULL, &refusal);
    flow_cut(flow);
}

static struct destination destination_at(const struct tenant *tenant, const struct sockaddr_in *dialled)
{
    struct address address = address_of_socket((const struct sockaddr *)dialled);
    struct destination destination = {host_of_address(&address), ntohs(dialled->sin_port)};
    const struct name *name = names_at_address(&tenant->names, ntohl(dialled->sin_addr.s_addr));
    if (name) {
        destination.host = (struct host){0};
        copy_string(destination.host.text, sizeof(destination.host.text), name->text);
    }
    return destination;
}

static void turn_away(struct tenant *tenant, int socket, const struct attempt *attempt, const char *cap)
{
    struct refusal refusal;
    refusal_deny(&refusal, NULL, "connection_limit", "%s was not reached: %s",
                 destination_format(&attempt->destination).text, cap);
    report_refusal(tenant, "connection", attempt, NULL, &refusal);
    transport_reset_on_close(&(struct transport){.fd = socket});
}

void flow_accept(struct tenant *tenant, int socket)
{
    autoclose int owned = socket;
    struct sockaddr_in dialled = {0};
    socklen_t size = sizeof(dialled);
    autofree struct flow *fresh = malloc(sizeof(*fresh));
    if (!fresh || getsockname(socket, (struct sockaddr *)&dialled, &size) < 0 ||
        dialled.sin_family != AF_INET)
        return;
    *fresh = (struct flow){.tenant = tenant,
                           .attempt.destination = destination_at(tenant, &dialled),
                           .upstream.transport.fd = -1};
    const char *cap = tenant_admit_connection(tenant);
    if (cap) {
        turn_away(tenant, socket, &fresh->attempt, cap);
        return;
    }

    struct flow *flow = move_pointer(fresh);
    struct event_base *loop = tenant->gateway->loop;
    LIST_INSERT_HEAD(&tenant->flows, flow, entry);
    flow->wake = evtimer_new(loop, on_wake, flow);
    if (transport_open(&flow->guest.transport, loop, move_fd(&owned), false, flow_advance, flow) < 0 ||
        !flow->wake) {
        flow_cut(flow);
        return;
    }
    bool for_dns =
        ntohl(dialled.sin_addr.s_addr) == GATEWAY_ADDRESS && ntohs(dialled.sin_port) == GATEWAY_DNS_PORT;
    flow_enter(flow, for_dns ? stage_dns : stage_opening, 0);
    flow_advance(flow);
}
