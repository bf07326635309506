/* Writes the heads of requests and replies afresh, from what was parsed and judged. */
#pragma once

#include "gateway/credentials.h"
#include "http/parser.h"

/* Headers with which a server can be talked into another method, path or host than the one that was judged.
 */
bool overrides_request(const char *name);

/* Headers of a request that only the gateway writes, however they are spelled. */
bool is_gateways_header(const char *name);

enum {
    HTTP_SWITCHING = 101
};

bool is_websocket_upgrade(const struct http_parser *message);

/* Many servers leave such a body unread, and would take it for the next request, which nobody has judged. */
bool has_unusual_body(const struct http_parser *request);

struct request_plan {
    const struct attempt *attempt;
    const struct credentials *credentials;
    bool over_tls;
    bool whole_url;  /* for a proxy */
    bool restricted; /* by method, path or secret */
    bool scrubbed;
    bool last; /* on this connection */
};

/* Without the blank line that ends it. */
void append_request_head(struct buffer *out, const struct http_parser *request,
                         const struct request_plan *plan);

struct reply_plan {
    const struct scrubber *scrubber;
    bool managed; /* as in struct credentials */
    bool decoded; /* the body leaves without its Content-Encoding, and so at another length */
    bool chunked;
    bool last; /* on this connection */
};

void append_reply_head(struct buffer *out, const struct http_parser *reply, const struct reply_plan *plan);

/* A whole reply, which closes the connection. */
void append_refusal_reply(struct buffer *out, const struct refusal *refusal, bool head_only);

void append_chunk(struct buffer *out, const uint8_t *data, size_t size);
#define LAST_CHUNK "0\r\n\r\n"
