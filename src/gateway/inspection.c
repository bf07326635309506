#include "gateway/inspection.h"

#include "gateway/dial.h"
#include "gateway/greeting.h"
#include "gateway/heads.h"
#include "gateway/reply_body.h"
#include "gateway/websocket.h"

enum {
    /* A client that is being refused has this long to ask, so that it can be told. */
    REFUSED_REQUEST_WAIT_MS = 10000,
};

struct inspection {
    struct http_parser request;
    struct http_parser reply;
    struct reply_body body;
    struct scrubber scrubber;
    struct websocket websocket;
    bool managed;
    bool upstream_reused;
    bool replying; /* the guest has been sent the final reply's head */
    bool bodiless;
    bool last; /* exchange on this connection */
};

static flow_step stage_request;

/* The attempt points into the request, so the two end together. */
static void end_exchange(struct flow *flow)
{
    struct inspection *inspection = flow->inspection;
    flow->attempt.method = flow->attempt.target = NULL;
    http_parser_reset(&inspection->request);
    http_parser_reset(&inspection->reply);
    reply_body_free(&inspection->body);
    scrubber_free(&inspection->scrubber);
    inspection->replying = false;
}

int inspection_begin(struct flow *flow)
{
    struct inspection *inspection = flow->inspection = calloc(1, sizeof(*inspection));
    if (!inspection)
        return -ENOMEM;
    http_parser_init(&inspection->request, HTTP_REQUEST, GREETING_SIZE_MAX, HEADERS_MAX);
    http_parser_init(&inspection->reply, HTTP_RESPONSE, GREETING_SIZE_MAX, HEADERS_MAX);
    inspection->request.keeps_case = inspection->reply.keeps_case = true;
    flow_enter(flow, stage_request, flow->refusal.status ? REFUSED_REQUEST_WAIT_MS : 0);
    return FLOW_MOVED;
}

void inspection_free(struct flow *flow)
{
    if (flow->inspection)
        end_exchange(flow);
    free(move_pointer(flow->inspection));
}

static int close_after_output(struct flow *flow)
{
    dial_hang_up(flow);
    flow_enter(flow, stage_closing, 0);
    return FLOW_MOVED;
}

static int answer_with_refusal(struct flow *flow)
{
    if (flow->inspection->replying)
        return -EPROTO;
    const char *method = flow->inspection->request.method;
    append_refusal_reply(&flow->guest.out, &flow->refusal, method && string_equal(method, "HEAD"));
    return close_after_output(flow);
}

static int deny_request(struct flow *flow)
{
    report_refusal(flow->tenant, "request", &flow->attempt, NULL, &flow->refusal);
    return answer_with_refusal(flow);
}

/* The server's words are never quoted, as they have not been scrubbed. */
static int blame_server(struct flow *flow, const char *fault)
{
    refusal_fail(&flow->refusal, 502, "%s %s", destination_format(&flow->attempt.destination).text, fault);
    return answer_with_refusal(flow);
}

static int blame_request(struct flow *flow, const struct error *err)
{
    refusal_fail(&flow->refusal, 400, "the gateway cannot read this request: %s", err->message);
    return answer_with_refusal(flow);
}

/* A write that fails may be a server that has answered early and closed, so reading goes on. */
static bool flush_upstream(struct side *upstream)
{
    int r = upstream->output_ended ? -EPIPE : side_flush(upstream);
    if (r >= 0)
        return r;
    bool dropped = upstream->out.length > 0;
    buffer_free(&upstream->out);
    upstream->output_ended = true;
    return dropped;
}

/* Moves what both sockets allow. A guest that has closed its side is passed on as such. */
static int move_bytes(struct flow *flow)
{
    struct side *guest = &flow->guest;
    struct side *upstream = &flow->upstream;
    if (upstream->out.failed)
        return -ENOMEM;
    bool moved = flush_upstream(upstream);
    int r = side_flush(guest);
    moved |= side_fill(upstream);
    moved |= side_fill(guest);
    if (guest->input_ended && guest->in.length == 0 && upstream->out.length == 0)
        side_end_output(upstream);
    return r < 0 ? r : guest->failure ? guest->failure : moved || r;
}

static bool has_room(const struct side *side)
{
    return side->out.length < FLOW_BUFFER_SIZE;
}

static void pass_unread(struct buffer *in, struct buffer *out)
{
    buffer_append(out, in->data, in->length);
    buffer_truncate(in, 0);
}

static int stage_websocket(struct flow *flow)
{
    struct inspection *inspection = flow->inspection;
    struct side *guest = &flow->guest;
    struct side *upstream = &flow->upstream;
    int r = move_bytes(flow);
    if (r < 0)
        return r;
    size_t waiting = guest->in.length + upstream->in.length;
    if (has_room(upstream))
        pass_unread(&guest->in, &upstream->out);
    if (!has_room(guest))
        return r || guest->in.length + upstream->in.length < waiting;

    if (!scrubber_is_active(&inspection->scrubber))
        pass_unread(&upstream->in, &guest->out);
    else if (websocket_scrub(&inspection->websocket, &inspection->scrubber, &upstream->in, &guest->out) < 0)
        return -EPROTO;
    if (upstream->input_ended)
        return close_after_output(flow);
    return r || guest->in.length + upstream->in.length < waiting;
}

static int pass_request_body(struct flow *flow)
{
    struct http_parser *request = &flow->inspection->request;
    struct buffer *in = &flow->guest.in;
    struct buffer *out = &flow->upstream.out;
    if (request->stage == HTTP_AT_END || !has_room(&flow->upstream))
        return FLOW_WAITS;
    if (in->length == 0)
        return flow->guest.input_ended ? -EPIPE : FLOW_WAITS;

    struct error err;
    autofree_buffer struct buffer pieces = {0};
    bool chunked = request->content_length < 0;
    ssize_t taken = http_parser_feed(request, in->data, in->length, chunked ? &pieces : out, &err);
    if (taken < 0)
        return blame_request(flow, &err);
    buffer_consume(in, (size_t)taken);
    append_chunk(out, pieces.data, pieces.length);
    if (chunked && request->stage == HTTP_AT_END)
        buffer_append_string(out, LAST_CHUNK);
    return FLOW_MOVED;
}

/* Returns 1 if the body must be inflated to be scrubbed. */
static int choose_decoding(struct inspection *inspection)
{
    int decoded = 0;
    const char *name, *value;
    for (size_t i = 0; decoded >= 0 && http_parser_header_at(&inspection->reply, i, &name, &value); i++) {
        int r = strcasecmp(name, "content-encoding") == 0 ? reply_body_decode(&inspection->body, value) : 0;
        decoded = r != 0 ? r : decoded;
    }
    return decoded;
}

static int pass_reply_head(struct flow *flow)
{
    struct inspection *inspection = flow->inspection;
    const struct http_parser *request = &inspection->request;
    struct http_parser *reply = &inspection->reply;
    struct reply_plan plan = {.scrubber = &inspection->scrubber, .managed = inspection->managed};
    if (reply->status == HTTP_SWITCHING) {
        /* After any other upgrade, requests could pass unjudged. */
        if (!is_websocket_upgrade(request) || !is_websocket_upgrade(reply) || request->stage != HTTP_AT_END)
            return blame_server(flow, "switched to a protocol that the gateway cannot inspect");
        append_reply_head(&flow->guest.out, reply, &plan);
        flow_enter(flow, stage_websocket, 0);
        return FLOW_MOVED;
    }
    if (reply->status < 200) {
        if (!request->version_1_0)
            append_reply_head(&flow->guest.out, reply, &plan);
        http_parser_reset(reply);
        return FLOW_MOVED;
    }

    inspection->bodiless = reply->stage == HTTP_AT_END || string_equal(request->method, "HEAD");
    int decoded =
        !inspection->bodiless && scrubber_is_active(&inspection->scrubber) ? choose_decoding(inspection) : 0;
    if (decoded < 0)
        return blame_server(flow, "compressed its reply in a way that the gateway cannot scrub of secrets");
    plan.decoded = decoded;
    plan.chunked = inspection->body.chunked =
        !inspection->bodiless && !request->version_1_0 && (decoded || reply->content_length < 0);
    plan.last = inspection->last =
        inspection->last || !request->keep_alive || request->version_1_0 || !reply->keep_alive;
    append_reply_head(&flow->guest.out, reply, &plan);
    inspection->replying = true;
    return FLOW_MOVED;
}

static int finish_reply(struct flow *flow)
{
    struct inspection *inspection = flow->inspection;
    int r = reply_body_finish(&inspection->body, &inspection->scrubber, &flow->guest.out);
    if (r < 0)
        return r;
    if (inspection->last || inspection->request.stage != HTTP_AT_END)
        return close_after_output(flow);
    if (flow->upstream.out.length > 0 || flow->upstream.output_ended)
        dial_hang_up(flow);
    end_exchange(flow);
    flow_enter(flow, stage_request, 0);
    return FLOW_MOVED;
}

static int pass_reply(struct flow *flow)
{
    struct inspection *inspection = flow->inspection;
    struct http_parser *reply = &inspection->reply;
    struct side *upstream = &flow->upstream;
    if (!has_room(&flow->guest))
        return FLOW_WAITS;
    if (reply_body_is_pending(&inspection->body)) {
        int r = reply_body_pass(&inspection->body, &inspection->scrubber, &flow->guest.out);
        return r < 0 ? r : FLOW_MOVED;
    }
    if (inspection->replying && (inspection->bodiless || reply->stage == HTTP_AT_END))
        return finish_reply(flow);

    if (upstream->in.length > 0) {
        struct error err;
        ssize_t taken =
            http_parser_feed(reply, upstream->in.data, upstream->in.length, &inspection->body.arrived, &err);
        if (taken < 0)
            return blame_server(flow, "sent a reply that is not sound HTTP/1");
        buffer_consume(&upstream->in, (size_t)taken);
        return !inspection->replying && http_parser_has_head(reply) ? pass_reply_head(flow) : FLOW_MOVED;
    }
    if (!upstream->input_ended)
        return FLOW_WAITS;
    if (reply->stage == HTTP_IN_UNSIZED_BODY && !upstream->failure)
        return finish_reply(flow);
    /* A client sees a reply that is cut short, or an idle connection that closed under it, as it would
     * without us. */
    if (inspection->replying && flow->guest.out.length > 0)
        return FLOW_WAITS;
    if (inspection->replying || (inspection->upstream_reused && !reply->begun))
        return inspection->replying && inspection->request.version_1_0 ? -EPIPE : close_after_output(flow);
    return blame_server(flow, "closed the connection without a reply");
}

static int stage_exchange(struct flow *flow)
{
    int moved = move_bytes(flow);
    int sent = moved < 0 ? moved : pass_request_body(flow);
    if (sent < 0 || flow->stage != stage_exchange)
        return sent;
    int replied = pass_reply(flow);
    return replied < 0 ? replied : moved || sent || replied;
}

/* The request is judged here for good, since rules and secrets may have changed during a dial. */
static int stage_sending(struct flow *flow)
{
    struct inspection *inspection = flow->inspection;
    if (flow->refusal.status)
        return answer_with_refusal(flow);
    struct credentials credentials = {0};
    struct request_plan plan = {.attempt = &flow->attempt,
                                .credentials = &credentials,
                                .over_tls = flow->guest.transport.tls != NULL,
                                .whole_url = flow->dial.proxy_takes_requests};
    const struct egress_rule *rule = judge_attempt(flow->tenant, &flow->attempt, &flow->refusal);
    bool allowed = rule && credentials_gather(flow->tenant, &flow->attempt, rule, plan.over_tls, &credentials,
                                              &inspection->scrubber, &flow->refusal);
    if (allowed) {
        if (plan.whole_url)
            guard_proxy_credentials(flow->tenant->gateway, &inspection->scrubber);
        plan.restricted = egress_rule_inspects(rule);
        plan.scrubbed = scrubber_is_active(&inspection->scrubber);
        plan.last = inspection->last = has_unusual_body(&inspection->request);
        inspection->managed = credentials.managed;
        append_request_head(&flow->upstream.out, &inspection->request, &plan);
        if (plan.whole_url)
            append_proxy_credentials(flow->tenant->gateway, &flow->upstream.out);
        buffer_append_string(&flow->upstream.out, "\r\n");
        report_allowed(flow->tenant, &flow->attempt, rule);
        flow_enter(flow, stage_exchange, 0);
    }
    credentials_free(&credentials);
    return allowed ? FLOW_MOVED : deny_request(flow);
}

static bool names_agree(struct flow *flow)
{
    const char *authority = http_parser_header(&flow->inspection->request, "host");
    struct host claimed;
    uint16_t port;
    if (!authority)
        return true;
    if (authority_parse(authority, &claimed, &port) == 0)
        return judge_claimed_host(&flow->attempt.destination, &claimed, port, &flow->refusal);
    refusal_deny(&flow->refusal, NULL, "names_must_agree", "a request to %s has a malformed Host header",
                 destination_format(&flow->attempt.destination).text);
    return false;
}

/* Each request may fall under another rule, which need not permit the address that an earlier one led to. */
static bool upstream_will_do(const struct flow *flow, const struct egress_rule *rule)
{
    if (flow->upstream.transport.fd < 0)
        return false;
    return flow->dial.address_known
               ? judge_address(flow->tenant, &flow->attempt, &flow->dial.address, &(struct refusal){0})
               : rule->address_count == 0;
}

static int judge_request(struct flow *flow)
{
    struct inspection *inspection = flow->inspection;
    if (flow->refusal.status)
        return answer_with_refusal(flow);
    flow->attempt.method = inspection->request.method;
    flow->attempt.target = buffer_string(&inspection->request.head);
    const struct egress_rule *rule =
        names_agree(flow) ? judge_attempt(flow->tenant, &flow->attempt, &flow->refusal) : NULL;
    if (!rule)
        return deny_request(flow);

    flow_enter(flow, stage_sending, 0);
    inspection->upstream_reused = upstream_will_do(flow, rule);
    if (inspection->upstream_reused)
        return FLOW_MOVED;
    dial_hang_up(flow);
    return dial_begin(flow, flow->guest.transport.tls ? DIAL_HTTPS : DIAL_HTTP);
}

static int stage_request(struct flow *flow)
{
    struct side *guest = &flow->guest;
    int r = side_flush(guest);
    if (r < 0 || flow_is_overdue(flow))
        return r < 0 ? r : -ETIMEDOUT;
    bool moved = side_fill(guest) || r;
    /* Whatever a server does between requests, that connection is over. */
    if (side_fill(&flow->upstream) || flow->upstream.in.length > 0 || flow->upstream.input_ended)
        dial_hang_up(flow);
    if (guest->in.length == 0 && guest->input_ended)
        return guest->failure ? guest->failure : close_after_output(flow);
    if (guest->in.length == 0 || !has_room(guest))
        return moved;

    struct error err;
    struct http_parser *request = &flow->inspection->request;
    ssize_t taken = http_parser_feed(request, guest->in.data, guest->in.length, NULL, &err);
    if (taken < 0)
        return flow->refusal.status ? answer_with_refusal(flow) : blame_request(flow, &err);
    buffer_consume(&guest->in, (size_t)taken);
    return http_parser_has_head(request) ? judge_request(flow) : FLOW_MOVED;
}
