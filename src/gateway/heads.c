#include "gateway/heads.h"

#include <inttypes.h>

#define UPGRADE_HEADERS "Connection: Upgrade\r\nUpgrade: websocket\r\n"
#define CHUNKED_HEADER "Transfer-Encoding: chunked\r\n"

/* Some servers take '_' for '-'. */
static bool is_one_of(const char *name, const char *const *names)
{
    char plain[32];
    if (!copy_string(plain, sizeof(plain), name))
        return false;
    for (char *underscore = plain; (underscore = strchr(underscore, '_'));)
        *underscore = '-';
    while (*names && strcasecmp(plain, *names) != 0)
        names++;
    return *names != NULL;
}

#define IS_ONE_OF(name, ...) is_one_of(name, (const char *const[]){__VA_ARGS__, NULL})

static bool is_for_one_hop(const char *name)
{
    return IS_ONE_OF(name, "connection", "keep-alive", "proxy-connection", "proxy-authorization",
                     "proxy-authenticate", "te", "trailer", "transfer-encoding", "upgrade", "http2-settings");
}

bool is_gateways_header(const char *name)
{
    return is_for_one_hop(name) || IS_ONE_OF(name, "host", "content-length");
}

bool overrides_request(const char *name)
{
    return IS_ONE_OF(name, "x-http-method-override", "x-http-method", "x-method-override", "x-original-url",
                     "x-rewrite-url", "x-forwarded-host", "x-forwarded-server", "x-host", "forwarded");
}

bool is_websocket_upgrade(const struct http_parser *message)
{
    const char *protocol = http_parser_header(message, "upgrade");
    return protocol && strcasecmp(protocol, "websocket") == 0;
}

bool has_unusual_body(const struct http_parser *request)
{
    return request->content_length != 0 &&
           IS_ONE_OF(request->method, "GET", "HEAD", "DELETE", "OPTIONS", "TRACE");
}

static bool request_keeps(const struct request_plan *plan, const char *name)
{
    return !is_gateways_header(name) && !(plan->restricted && overrides_request(name)) &&
           !(plan->scrubbed && IS_ONE_OF(name, "accept-encoding", "sec-websocket-extensions")) &&
           !credentials_displace(plan->credentials, name);
}

void append_request_head(struct buffer *out, const struct http_parser *request,
                         const struct request_plan *plan)
{
    const struct attempt *attempt = plan->attempt;
    struct destination_text authority = destination_format(&attempt->destination);
    if (attempt->destination.port == (plan->over_tls ? 443 : 80))
        *strrchr(authority.text, ':') = 0;
    buffer_printf(out, "%s %s%s%s HTTP/1.1\r\nHost: %s\r\n", attempt->method,
                  plan->whole_url ? "http://" : "", plan->whole_url ? authority.text : "", attempt->target,
                  authority.text);

    const char *name, *value;
    for (size_t i = 0; http_parser_header_at(request, i, &name, &value); i++)
        if (request_keeps(plan, name))
            buffer_printf(out, "%s: %s\r\n", name, value);
    buffer_append(out, plan->credentials->headers.data, plan->credentials->headers.length);
    out->failed |= plan->credentials->headers.failed;

    if (plan->scrubbed)
        buffer_append_string(out, "Accept-Encoding: identity\r\n");
    if (request->content_length < 0)
        buffer_append_string(out, CHUNKED_HEADER);
    else if (http_parser_header(request, "content-length"))
        buffer_printf(out, "Content-Length: %" PRId64 "\r\n", request->content_length);
    if (is_websocket_upgrade(request) && !plan->last)
        buffer_append_string(out, UPGRADE_HEADERS);
    else if (plan->last || !request->keep_alive)
        buffer_append_string(out, "Connection: close\r\n");
}

/* A session's cookie would be a credential of the guest's own. Alt-Svc offers routes that do not exist here.
 */
static bool reply_keeps(const struct reply_plan *plan, const char *name)
{
    return !is_for_one_hop(name) && !IS_ONE_OF(name, "alt-svc", "content-length") &&
           !(plan->managed && IS_ONE_OF(name, "set-cookie")) &&
           !(plan->decoded && IS_ONE_OF(name, "content-encoding"));
}

void append_reply_head(struct buffer *out, const struct http_parser *reply, const struct reply_plan *plan)
{
    autofree_buffer struct buffer theirs = {0};
    buffer_printf(&theirs, "%s\r\n", buffer_string(&reply->head));
    const char *name, *value;
    for (size_t i = 0; http_parser_header_at(reply, i, &name, &value); i++)
        if (reply_keeps(plan, name))
            buffer_printf(&theirs, "%s: %s\r\n", name, value);
    buffer_printf(out, "HTTP/1.1 %03d ", reply->status);
    scrubber_pass_whole(plan->scrubber, theirs.data, theirs.length, out);
    out->failed |= theirs.failed;

    const char *length = http_parser_header(reply, "content-length");
    if (plan->chunked)
        buffer_append_string(out, CHUNKED_HEADER);
    else if (length && !plan->decoded)
        buffer_printf(out, "Content-Length: %s\r\n", length);
    if (reply->status == HTTP_SWITCHING)
        buffer_append_string(out, UPGRADE_HEADERS);
    else if (plan->last)
        buffer_append_string(out, "Connection: close\r\n");
    buffer_append_string(out, "\r\n");
}

/* Many clients show only the status line, so the message is there too. */
void append_refusal_reply(struct buffer *out, const struct refusal *refusal, bool head_only)
{
    autofree_buffer struct buffer message = {0};
    buffer_append_string(&message, "berm: ");
    append_printable(&message, refusal->message);
    const char *text = buffer_string(&message);
    buffer_printf(out,
                  "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %zu\r\n"
                  "Connection: close\r\n\r\n%s%s",
                  refusal->status, text, message.length + 1, head_only ? "" : text, head_only ? "" : "\n");
    out->failed |= message.failed;
}

void append_chunk(struct buffer *out, const uint8_t *data, size_t size)
{
    if (size == 0)
        return;
    buffer_printf(out, "%zx\r\n", size);
    buffer_append(out, data, size);
    buffer_append_string(out, "\r\n");
}
