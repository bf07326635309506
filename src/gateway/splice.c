#include "gateway/splice.h"

#include <fcntl.h>

#include "gateway/opening.h"

enum {
    PIPE_SIZE = 512 * 1024
};

/* One for all flows, and empty between steps: what a socket has no room for moves on to the flow's buffer. */
static int shared_pipe[2] = {-1, -1};

static int open_pipe(void)
{
    if (shared_pipe[0] >= 0)
        return 0;
    if (pipe2(shared_pipe, O_CLOEXEC | O_NONBLOCK) < 0)
        return negative_errno();
    (void)fcntl(shared_pipe[0], F_SETPIPE_SZ, PIPE_SIZE);
    return 0;
}

static int empty_pipe_into(struct side *to, size_t size)
{
    ssize_t sent = splice(shared_pipe[0], NULL, to->transport.fd, NULL, size, SPLICE_F_NONBLOCK);
    int r = sent < 0 && errno != EAGAIN ? negative_errno() : 0;
    size -= sent > 0 ? (size_t)sent : 0;
    if (size == 0)
        return FLOW_MOVED;

    uint8_t *room = r == 0 ? buffer_reserve(&to->out, size) : NULL;
    if (room && read(shared_pipe[0], room, size) == (ssize_t)size) {
        buffer_commit(&to->out, size);
        return FLOW_MOVED;
    }
    /* Whatever is left in it must never reach another flow. */
    close_fd(&shared_pipe[0]);
    close_fd(&shared_pipe[1]);
    return r < 0 ? r : -ENOMEM;
}

static int pass(struct side *from, struct side *to)
{
    if (to->out.length > 0)
        return side_flush(to);
    if (from->input_ended || !from->transport.readable)
        return FLOW_WAITS;
    int r = open_pipe();
    if (r < 0)
        return r;

    ssize_t size = splice(from->transport.fd, NULL, shared_pipe[1], NULL, PIPE_SIZE, SPLICE_F_NONBLOCK);
    if (size > 0)
        return empty_pipe_into(to, (size_t)size);
    if (size < 0 && errno != EAGAIN)
        return negative_errno();
    from->transport.readable = false;
    from->input_ended = size == 0;
    if (from->input_ended)
        side_end_output(to);
    return from->input_ended;
}

int stage_splicing(struct flow *flow)
{
    struct side *guest = &flow->guest;
    struct side *upstream = &flow->upstream;
    int outward = flow->greeting_checked ? pass(guest, upstream) : opening_check_late_greeting(flow);
    if (flow->stage != stage_splicing)
        return outward;
    /* A server that answers and closes early fails our writes, while its answer is still to be passed on. */
    if (outward == -EPIPE || outward == -ECONNRESET) {
        buffer_free(&upstream->out);
        flow->greeting_checked = guest->input_ended = true;
        outward = FLOW_MOVED;
        upstream->failure = -ECONNRESET;
    }
    int inward = outward < 0 ? outward : pass(upstream, guest);
    if (inward < 0)
        return inward;
    if (upstream->failure && !inward && guest->out.length == 0)
        return upstream->failure;
    return guest->input_ended && upstream->input_ended ? FLOW_FINISHED : outward || inward;
}
