#include "gateway/dial.h"

#include <openssl/x509v3.h>
#include <sys/socket.h>

#include "gateway/credentials.h"
#include "gateway/greeting.h"
#include "http/parser.h"

enum {
    EARLY_CONNECT_MS = 3000, /* while there is another address to try */
    CONNECT_MS = 15000,
    HANDSHAKE_MS = 30000,
};

int upstream_tls_new(const struct upstream_settings *settings, SSL_CTX **ret_context, struct error *err)
{
    static const uint8_t protocols[] = "\x08http/1.1";
    SSL_CTX *context = *ret_context = SSL_CTX_new(TLS_client_method());
    /* The folder is read as needed, where the bundle would add a good part to each start of the gateway. */
    if (!context || SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION) != 1 ||
        SSL_CTX_set_default_verify_dir(context) != 1 ||
        SSL_CTX_set_alpn_protos(context, protocols, sizeof(protocols) - 1) != 0)
        return refuse(err, -EIO, "TLS could not be set up");
    if (settings->ca_file[0] && SSL_CTX_load_verify_file(context, settings->ca_file) != 1)
        return refuse(err, -EINVAL,
                      "upstream.ca_file: %s must be a file of PEM certificates that anyone may read",
                      settings->ca_file);
    SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
    return 0;
}

void dial_cancel(struct flow *flow)
{
    lookup_cancel(&flow->dial.target);
    lookup_cancel(&flow->dial.proxy);
    flow->dial = (struct dial){0};
}

void dial_hang_up(struct flow *flow)
{
    dial_cancel(flow);
    side_close(&flow->upstream);
}

static int continue_with(struct flow *flow, flow_step *step, int64_t timeout_ms)
{
    flow->dial.step = step;
    flow_enter(flow, flow->stage, timeout_ms);
    return FLOW_MOVED;
}

static int give_up(struct flow *flow, const char *what, const char *cause)
{
    if (what)
        refusal_fail(&flow->refusal, 502, "%s is allowed, but %s: %s",
                     destination_format(&flow->attempt.destination).text, what, cause);
    dial_hang_up(flow);
    return continue_with(flow, NULL, 0);
}

static int step_handshake(struct flow *flow)
{
    int r = transport_handshake(&flow->upstream.transport);
    if (r == -EAGAIN && !flow_is_overdue(flow))
        return FLOW_WAITS;
    long verdict = SSL_get_verify_result(flow->upstream.transport.tls);
    if (verdict != X509_V_OK)
        return give_up(flow, "its certificate is not trusted", X509_verify_cert_error_string(verdict));
    return r == 0 ? continue_with(flow, NULL, 0)
                  : give_up(flow, "TLS with it failed", strerror(r == -EAGAIN ? ETIMEDOUT : -r));
}

static int begin_tls(struct flow *flow)
{
    if (!flow->dial.with_tls)
        return continue_with(flow, NULL, 0);
    const struct host *host = &flow->attempt.destination.host;
    int r = side_start_tls(&flow->upstream, SSL_new(flow->tenant->gateway->upstream_tls));
    if (r < 0)
        return r;
    SSL *session = flow->upstream.transport.tls;
    SSL_set_connect_state(session);
    SSL_set_hostflags(session, X509_CHECK_FLAG_NO_PARTIAL_WILDCARDS | X509_CHECK_FLAG_NEVER_CHECK_SUBJECT);
    bool bound = host->is_address ? X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(session), host->text) == 1
                                  : SSL_set1_host(session, host->text) == 1 &&
                                        SSL_set_tlsext_host_name(session, host->text) == 1;
    return bound ? continue_with(flow, step_handshake, HANDSHAKE_MS) : -ENOMEM;
}

/* Only the head is taken from the socket, as what follows it is the server's. */
static int step_tunnel(struct flow *flow)
{
    struct side *proxy = &flow->upstream;
    char head[8192];
    int r = side_flush(proxy);
    ssize_t size = r < 0 ? r : recv(proxy->transport.fd, head, sizeof(head), MSG_PEEK);
    const char *end = size > 0 ? memmem(head, (size_t)size, "\r\n\r\n", 4) : NULL;
    if (!end) {
        bool may_come = r >= 0 && (size > 0 ? (size_t)size < sizeof(head) : size < 0 && errno == EAGAIN);
        return may_come && !flow_is_overdue(flow)
                   ? FLOW_WAITS
                   : give_up(flow, "the upstream proxy failed", "it gave no answer");
    }

    size = recv(proxy->transport.fd, head, (size_t)(end - head) + 4, 0);
    struct http_parser reply;
    struct error err;
    http_parser_init(&reply, HTTP_RESPONSE, sizeof(head), HEADERS_MAX);
    int status = size > 0 && http_parser_feed(&reply, (uint8_t *)head, (size_t)size, NULL, &err) == size
                     ? reply.status
                     : 0;
    http_parser_free(&reply);
    if (status / 100 == 2)
        return begin_tls(flow);
    format_string(err.message, sizeof(err.message), "status %d", status);
    return give_up(flow, "the upstream proxy refused it", err.message);
}

void guard_proxy_credentials(const struct gateway *gateway, struct scrubber *scrubber)
{
    const char *credentials = vault_value(&gateway->vault, OPERATOR, gateway->upstream.proxy_secret);
    if (!credentials)
        return;
    autofree_buffer struct buffer encoded = {0};
    append_base64(&encoded, credentials);
    scrubber_add(scrubber, credentials);
    scrubber_add_base64(scrubber, &encoded);
}

void append_proxy_credentials(const struct gateway *gateway, struct buffer *head)
{
    const char *credentials = vault_value(&gateway->vault, OPERATOR, gateway->upstream.proxy_secret);
    if (!credentials)
        return;
    buffer_append_string(head, "Proxy-Authorization: Basic ");
    append_base64(head, credentials);
    buffer_append_string(head, "\r\n");
}

static int ask_for_tunnel(struct flow *flow)
{
    struct destination far_end = flow->attempt.destination;
    if (flow->dial.address_known)
        far_end.host = host_of_address(&flow->dial.address);
    struct destination_text authority = destination_format(&far_end);
    buffer_printf(&flow->upstream.out, "CONNECT %s HTTP/1.1\r\nHost: %s\r\n", authority.text, authority.text);
    append_proxy_credentials(flow->tenant->gateway, &flow->upstream.out);
    buffer_append_string(&flow->upstream.out, "\r\n");
    return continue_with(flow, step_tunnel, HANDSHAKE_MS);
}

static flow_step step_next_hop;

static int step_connecting(struct flow *flow)
{
    struct dial *dial = &flow->dial;
    int code = ETIMEDOUT;
    socklen_t size = sizeof(code);
    if (!flow->upstream.transport.writable && !flow_is_overdue(flow))
        return FLOW_WAITS;
    if (flow->upstream.transport.writable &&
        getsockopt(flow->upstream.transport.fd, SOL_SOCKET, SO_ERROR, &code, &size) < 0)
        return negative_errno();
    if (code == 0)
        return dial->through_proxy && !dial->proxy_takes_requests ? ask_for_tunnel(flow) : begin_tls(flow);
    dial->last_failure = code;
    return continue_with(flow, step_next_hop, 0);
}

/* An address is judged just before it is dialled, as the rules may have changed since the lookup. */
static int step_next_hop(struct flow *flow)
{
    struct dial *dial = &flow->dial;
    struct gateway *gateway = flow->tenant->gateway;
    const struct lookup *hops = dial->through_proxy ? &dial->proxy : &dial->target;
    side_close(&flow->upstream);
    if (!hops->done)
        return FLOW_WAITS;
    if (hops->failure)
        return give_up(flow, "the upstream proxy's name did not resolve", hops->failure);
    if (dial->next_hop == hops->count)
        return give_up(flow,
                       dial->through_proxy ? "the upstream proxy cannot be reached" : "it cannot be reached",
                       strerror(dial->last_failure));

    const struct address *address = &hops->addresses[dial->next_hop++];
    if (!dial->through_proxy) {
        if (!judge_address(flow->tenant, &flow->attempt, address, &(struct refusal){0}))
            return FLOW_MOVED;
        dial->address = *address;
    }
    struct sockaddr_storage name;
    socklen_t size = address_to_socket(
        address, dial->through_proxy ? gateway->upstream.proxy.port : flow->attempt.destination.port, &name);
    autoclose int fd = socket(name.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || (connect(fd, (struct sockaddr *)&name, size) < 0 && errno != EINPROGRESS)) {
        dial->last_failure = errno;
        return FLOW_MOVED;
    }
    int r = transport_open(&flow->upstream.transport, gateway->loop, move_fd(&fd), false, flow_advance, flow);
    if (r < 0 || (r = transport_await_room(&flow->upstream.transport)) < 0)
        return r;
    return continue_with(flow, step_connecting, dial->next_hop < hops->count ? EARLY_CONNECT_MS : CONNECT_MS);
}

static int begin_connecting(struct flow *flow)
{
    struct gateway *gateway = flow->tenant->gateway;
    if (flow->dial.through_proxy)
        lookup_start(gateway->resolver, &flow->dial.proxy, &gateway->upstream.proxy.host, flow->wake);
    return continue_with(flow, step_next_hop, 0);
}

static int step_resolving(struct flow *flow)
{
    struct dial *dial = &flow->dial;
    if (!dial->target.done)
        return FLOW_WAITS;
    if (dial->target.failure)
        return give_up(flow, "its name did not resolve", dial->target.failure);
    for (size_t i = 0; i < dial->target.count; i++) {
        dial->address = dial->target.addresses[i];
        dial->address_known =
            judge_address(flow->tenant, &flow->attempt, &dial->address, &(struct refusal){0});
        if (dial->address_known)
            return begin_connecting(flow);
    }
    const struct address *first = &dial->target.addresses[0];
    (void)judge_address(flow->tenant, &flow->attempt, first, &flow->refusal);
    report_refusal(flow->tenant, "connection", &flow->attempt, first, &flow->refusal);
    return give_up(flow, NULL, NULL);
}

/* A narrowing by address needs one to judge. */
static bool needs_address(const struct flow *flow, const struct egress_rule *rule)
{
    return rule->address_count > 0 ||
           narrowing_needs_address(&flow->tenant->narrowing, &flow->attempt.destination.host);
}

bool dial_lacks_address(const struct flow *flow, const struct egress_rule *rule)
{
    return flow->dial.by_name && needs_address(flow, rule);
}

int dial_begin(struct flow *flow, enum dial_purpose purpose)
{
    const struct tenant *tenant = flow->tenant;
    const struct upstream_settings *settings = &tenant->gateway->upstream;
    const struct host *host = &flow->attempt.destination.host;
    const struct egress_rule *rule = judge_attempt(tenant, &flow->attempt, &flow->refusal);
    if (!rule)
        return -EPERM;

    /* A rule with addresses is for a network of the host's own. */
    bool through_proxy = settings->proxy.port && rule->address_count == 0;
    bool by_name =
        through_proxy && settings->proxy_resolves && !host->is_address && !needs_address(flow, rule);
    flow->dial = (struct dial){.with_tls = purpose == DIAL_HTTPS,
                               .through_proxy = through_proxy,
                               .by_name = by_name,
                               .proxy_takes_requests = by_name && purpose == DIAL_HTTP,
                               .last_failure = EPERM};
    if (by_name)
        return begin_connecting(flow);
    lookup_start(tenant->gateway->resolver, &flow->dial.target, host, flow->wake);
    return continue_with(flow, step_resolving, 0);
}
