/* Any bytes from an agent. The first says how many of the rest precede its greeting, and the second how many
 * arrive at a time. Each request ends exactly once, and hears nothing once it or the link is over. */
#include <sys/param.h>

#include "sandbox/agent_link.h"

#include "../unit/server/mock_agent.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct agent_channel channels[3];
static int endings[COUNT_OF(channels)];
static bool broken;

static void on_broken(void *owner, const char *cause)
{
    require(!broken);
    broken = true;
}

static void on_credit(void *owner)
{
    struct agent_channel *channel = owner;
    require(!broken && agent_channel_is_open(channel) && channel->send_credit <= CHANNEL_WINDOW);
    agent_channel_write(channel, (const uint8_t *)BYTES("input"));
}

static bool on_item(void *owner, struct reader *item)
{
    require(!broken && agent_channel_is_open(owner) && item->size <= FRAME_PAYLOAD_MAX);
    /* A callback may close any channel, its own too. */
    uint8_t wish = get_u8(item);
    if (wish < COUNT_OF(channels) && agent_channel_is_open(&channels[wish])) {
        agent_channel_close(&channels[wish]);
        endings[wish]++;
    }
    agent_channel_acknowledge(owner);
    return wish != 0xff;
}

static void on_done(void *owner, int code, const char *message, struct reader *result)
{
    require(!agent_channel_is_open(owner) && (!broken || code == -SANDBOX_GONE));
    require(code == 0 ? result && !message
                      : code < 0 && code > -4096 && !result && strlen(message) < FRAME_SIZE_MAX);
    endings[(struct agent_channel *)owner - channels]++;
}

static void deliver(struct event_base *loop, struct stream *agent, const uint8_t *data, size_t size)
{
    buffer_append(&agent->sending, data, size);
    require(stream_flush(agent) == 0 && event_base_loop(loop, EVLOOP_NONBLOCK) >= 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct channel_callbacks callbacks = {on_item, on_done, on_credit};
    static struct event_base *loop;
    if (size < 2)
        return 0;
    loop = loop ? loop : event_base_new();
    broken = false;
    memset(endings, 0, sizeof(endings));

    struct error err;
    struct stream agent = {0};
    int ours;
    open_pair(SOCK_STREAM, &ours, &agent.fd);
    struct agent_link *link = agent_link_new(loop, false, on_broken, NULL);
    for (size_t i = 0; i < COUNT_OF(channels); i++) {
        require(agent_channel_open(link, &channels[i], AGENT_WRITE_FILE, &(struct buffer){0}, &callbacks,
                                   &channels[i], &err) == 0);
        on_credit(&channels[i]);
    }
    require(agent_link_attach(link, ours) == 0);

    size_t stale = MIN(data[0], size - 2), step = data[1] + 1U;
    struct frame frame;
    deliver(loop, &agent, data + 2, stale);
    require(agent_receive(&agent, &frame));
    agent_answer_hello(&agent, &frame);
    deliver(loop, &agent, NULL, 0);
    require(!broken && !endings[0] && !endings[1] && !endings[2]);
    for (size_t sent = 2 + stale; sent < size && !broken; sent += step)
        deliver(loop, &agent, data + sent, MIN(step, size - sent));

    agent_link_free(link);
    for (size_t i = 0; i < COUNT_OF(channels); i++)
        require(endings[i] == 1);
    stream_close(&agent);
    return 0;
}
