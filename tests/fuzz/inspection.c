/* An inspected flow. The input is the guest's bytes, a 0xff byte, and the server's.
 * The server must be sent only sound requests that the policy allows, and the guest never the secret. */
#include <signal.h>

#include "gateway/greeting.h"
#include "gateway/inspection.h"
#include "http/parser.h"

#include "../unit/base/fixtures.h"

#define SECRET "sk-123"
#define POLICY                                                                            \
    "{version: 1, egress: [{host: api.test, methods: [GET, HEAD, POST], paths: [/ok/*]}," \
    "{host: api.test, paths: [/keyed], secrets: [{name: api, header: X-Key}]}]}"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct gateway gateway;
static struct cached_policy policy = {.usable = true};
static struct key_load key;
static struct tenant tenant = {.gateway = &gateway, .key = &key, .policy = &policy};

/* With a proxy that resolves names, a second dial looks nothing up, and it is never stepped. */
static void set_up(void)
{
    struct error err;
    require(signal(SIGPIPE, SIG_IGN) != SIG_ERR &&
            policy_parse("", BYTES(POLICY), &policy.policy, &err) == 0);
    gateway.loop = event_base_new();
    gateway.vault.owners = json_pack("{s{s{ss}}}", OPERATOR, "api", "value", SECRET);
    gateway.upstream =
        (struct upstream_settings){.proxy = {.host.is_address = true, .port = 1}, .proxy_resolves = true};
}

static int connect_side(struct side *side)
{
    int ours, theirs;
    open_pair(SOCK_STREAM, &ours, &theirs);
    require(transport_open(&side->transport, gateway.loop, theirs, true, flow_advance, NULL) == 0);
    return ours;
}

static void drain(int socket, struct buffer *heard)
{
    uint8_t chunk[4096];
    for (ssize_t count; (count = read(socket, chunk, sizeof(chunk))) > 0;)
        buffer_append(heard, chunk, (size_t)count);
}

static void check_requests(const struct buffer *sent)
{
    struct http_parser request;
    struct error err;
    http_parser_init(&request, HTTP_REQUEST, (size_t)2 * GREETING_SIZE_MAX, (size_t)2 * HEADERS_MAX);
    for (size_t at = 0; at < sent->length;) {
        ssize_t taken = http_parser_feed(&request, sent->data + at, sent->length - at, NULL, &err);
        require(taken > 0);
        at += (size_t)taken;
        if (http_parser_has_head(&request))
            require(after_prefix(buffer_string(&request.head), "/ok/") &&
                    !http_parser_header(&request, "authorization") &&
                    string_equal(http_parser_header(&request, "host"), "api.test"));
        /* What follows may be frames. */
        if (http_parser_header(&request, "upgrade"))
            break;
        if (request.stage == HTTP_AT_END)
            http_parser_reset(&request);
    }
    http_parser_free(&request);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (!gateway.loop)
        set_up();
    const uint8_t *divider = memchr(data, 0xff, size);
    if (!divider || size > 16384)
        return 0;
    struct flow *flow = calloc(1, sizeof(*flow));
    *flow = (struct flow){.tenant = &tenant, .attempt.destination = {{.text = "api.test"}, 80}};
    autoclose int guest = connect_side(&flow->guest);
    autoclose int server = connect_side(&flow->upstream);
    require(!tenant_admit_connection(&tenant) && write_all(guest, data, (size_t)(divider - data)) == 0);
    LIST_INSERT_HEAD(&tenant.flows, flow, entry);

    /* The server answers once it has been asked, a few bytes at a time. */
    autofree_buffer struct buffer asked = {0}, answered = {0};
    const uint8_t *reply = divider + 1, *end = data + size;
    int r = inspection_begin(flow);
    for (int step = 0; step < 2000 && (r == FLOW_MOVED || (r == FLOW_WAITS && asked.length && reply < end)) &&
                       !flow->dial.step;
         step++) {
        size_t piece = r == FLOW_WAITS ? (size_t)(end - reply < 23 ? end - reply : 23) : 0;
        reply += write_all(server, reply, piece) == 0 ? piece : (size_t)(end - reply);
        flow->upstream.transport.readable = true;
        r = flow->stage(flow);
        drain(server, &asked);
        drain(guest, &answered);
    }
    flow_cut(flow);

    check_requests(&asked);
    /* A refusal may quote the guest's own words. */
    require(memmem(data, (size_t)(divider - data), "-123", 4) ||
            !memmem(buffer_string(&answered), answered.length, BYTES(SECRET)));
    return 0;
}
