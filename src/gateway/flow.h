/* One TCP connection from a sandbox, and the one that the gateway makes for it.
 *
 * A flow is a state machine that is stepped whenever anything may have changed. Each stage is a function. */
#pragma once

#include "gateway/resolver.h"
#include "gateway/tenant.h"
#include "http/transport.h"

enum {
    /* A side is not read while this much of it waits, or waits to be written to the other. */
    FLOW_BUFFER_SIZE = 64 * 1024,
};

/* A step returns one of these, or a negative errno to reset both connections. */
enum {
    FLOW_WAITS = 0,
    FLOW_MOVED = 1,
    FLOW_FINISHED = 2,
};

struct side {
    struct transport transport; /* its descriptor is -1 while there is no connection */
    struct buffer in;
    struct buffer out;
    bool input_ended;
    bool output_ended;
    int failure;        /* why input ended, if not in good order */
    int64_t tls_credit; /* earned by data, and spent by TLS's own messages */
};

struct flow;
typedef int flow_step(struct flow *flow);

struct flow {
    struct tenant *tenant;
    struct attempt attempt;
    struct refusal refusal; /* once set, all that is left to do is to say so */
    flow_step *stage;
    int64_t deadline_ms; /* the stage's: it is stepped again then. 0 for none. */
    struct side guest;
    struct side upstream;

    bool greeting_checked;
    unsigned greeting_looks;
    bool spliced;
    struct inspection *inspection;

    struct dial {
        flow_step *step; /* NULL unless it is under way */
        bool with_tls;
        bool through_proxy;
        bool by_name;              /* the proxy resolves it, so no address is judged */
        bool proxy_takes_requests; /* there is no tunnel, so each target must be a whole URL */
        bool address_known;
        struct address address; /* that was judged */
        struct lookup target;
        struct lookup proxy;
        size_t next_hop;
        int last_failure;
    } dial;

    struct event *wake;
    LIST_ENTRY(flow) entry;
};

/* Takes over the socket. */
void flow_accept(struct tenant *tenant, int socket);

/* Resets both connections, so that no byte which is still queued goes anywhere, and frees the flow. */
void flow_cut(struct flow *flow);

/* Cuts it if the tenant's rules no longer allow what it is doing. */
void flow_judge_again(struct flow *flow);

/* For a transport of the flow's. `context` is the flow. */
void flow_advance(void *context);

void flow_enter(struct flow *flow, flow_step *stage, int64_t timeout_ms);
bool flow_is_overdue(const struct flow *flow);

/* As transport_start_tls(). Input fails if the peer sends far more of TLS's own messages than its data needs.
 */
must_check int side_start_tls(struct side *side, SSL *session);

/* Each returns whether anything changed. A fault in reading ends the side's input. */
bool side_fill(struct side *side);
must_check int side_flush(struct side *side);
void side_end_output(struct side *side);
void side_close(struct side *side);

/* Sends what the guest is still due, and closes. */
flow_step stage_closing;
