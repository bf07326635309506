/* The agent's end of the stream: one channel for each request of the server's. */
#pragma once

#include <sys/queue.h>

#include "base/error.h"
#include "wire/agent_protocol.h"

struct channel;

/* An operation or a step returns one of these, or a negative errno that ends the channel with its message. */
enum {
    CHANNEL_DONE = 0, /* ends the channel with `result` */
    CHANNEL_PENDING = 1,
};

struct channel_task {
    int (*step)(struct channel *channel, struct error *err); /* once in every turn of the loop */
    void (*prepare)(struct channel *channel);                /* says what it waits for; may be NULL */
    void (*release)(struct channel *channel);                /* before `state` is freed; may be NULL */
};

struct channel {
    struct buffer input;
    bool input_ended;
    struct buffer result;
    void *state;

    /* Private. */
    const struct channel_task *task;
    uint32_t id;
    int64_t credit;
    size_t credit_owed;
    bool sent_items;
    TAILQ_ENTRY(channel) link;
};

typedef int channel_operation(struct channel *channel, struct reader *arguments, struct error *err);

/* Gives the channel a task, and returns its zeroed state or NULL. */
must_check void *channel_begin_task(struct channel *channel, const struct channel_task *task,
                                    size_t state_size);

/* When this is false, the loop turns again once it may have become true. */
bool channel_can_send(struct channel *channel);
void channel_send(struct channel *channel, const void *item, size_t size);

void channel_consume_input(struct channel *channel, size_t size);

/* -EINVAL if the arguments were cut short or malformed. */
must_check int check_arguments(const struct reader *arguments, struct error *err);

/* `operations` is indexed by enum agent_operation. */
void channels_init(int stream_fd, channel_operation *const *operations, size_t operation_count);
must_check int channels_receive(void);
must_check int channels_step(void);
void channels_prepare(void);
