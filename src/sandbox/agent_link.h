/* The server's end of an agent's stream. The agent may be the workload's by now: nothing that it sends, or
 * leaves unread, may cost the server more than a bounded amount. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "base/error.h"
#include "wire/agent_protocol.h"

enum {
    /* The longest that a request waits for a sign of life. */
    AGENT_SILENCE_MS = 30000,
    /* The code with which every open channel ends when its sandbox does. */
    SANDBOX_GONE = EOWNERDEAD,
};

struct agent_link;

/* These run from the loop. They may close any channel, but must not free the link. */
struct channel_callbacks {
    /* Returns false if the item makes no sense, which breaks the link. */
    bool (*on_item)(void *owner, struct reader *item);
    /* The channel is closed by now. `result` is NULL on failure, and `message` on success. */
    void (*on_done)(void *owner, int code, const char *message, struct reader *result);
    void (*on_credit)(void *owner);
};

/* Lives in its owner. A zeroed one is closed. */
struct agent_channel {
    /* Set once the agent may rightly stay silent for any time, as for a running command. */
    bool may_idle;

    /* Private. */
    struct agent_link *link;
    const struct channel_callbacks *callbacks;
    void *owner;
    uint32_t id;
    int64_t send_credit;
    size_t unacknowledged;
    bool sending_input;
    int64_t last_heard_ms;
    LIST_ENTRY(agent_channel) entry;
};

/* Channels can be opened at once; their frames wait for agent_link_attach(). `inherited` says that another
 * server has used this stream. `on_broken` is called at most once, and channels then stay as they are. */
must_check struct agent_link *agent_link_new(struct event_base *loop, bool inherited,
                                             void (*on_broken)(void *owner, const char *cause), void *owner);

/* Takes over the descriptor. */
must_check int agent_link_attach(struct agent_link *link, int fd);

/* Ends every channel with -SANDBOX_GONE. */
void agent_link_free(struct agent_link *link);

/* Ends with -ETIMEDOUT the channels whose answer is overdue. */
void agent_link_expire(struct agent_link *link, int64_t now_boot_ms);

must_check int agent_channel_open(struct agent_link *link, struct agent_channel *channel,
                                  enum agent_operation operation, const struct buffer *arguments,
                                  const struct channel_callbacks *callbacks, void *owner, struct error *err);
bool agent_channel_is_open(const struct agent_channel *channel);

/* Cancels the request if it is still open. No callback follows. */
void agent_channel_close(struct agent_channel *channel);

/* The owner has passed on the items so far, so the agent may send more. */
void agent_channel_acknowledge(struct agent_channel *channel);

/* Sends as much input as the agent's credit allows, and returns how much that was. */
size_t agent_channel_write(struct agent_channel *channel, const uint8_t *data, size_t size);
void agent_channel_end_input(struct agent_channel *channel);
