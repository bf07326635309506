#include "guest/loop.h"

#include <limits.h>

#include "base/buffer.h"
#include "base/clock.h"
#include "base/error.h"

static struct buffer wanted; /* of struct pollfd */
static struct buffer owners; /* of struct pollable *, in the same order */
static int64_t wake_at = INT64_MAX;

void loop_want(struct pollable *pollable, short events)
{
    if (pollable->fd < 0)
        return;
    struct pollfd entry = {.fd = pollable->fd, .events = events};
    buffer_append(&wanted, &entry, sizeof(entry));
    buffer_append(&owners, (const void *)&pollable, sizeof(struct pollable *));
}

void loop_wake_at(int64_t boot_ms)
{
    if (boot_ms < wake_at)
        wake_at = boot_ms;
}

void loop_wake_now(void)
{
    wake_at = 0;
}

int loop_wait(void)
{
    if (wanted.failed || owners.failed)
        return -ENOMEM;

    int timeout_ms = -1;
    if (wake_at != INT64_MAX) {
        int64_t left = wake_at - clock_boot_ms();
        timeout_ms = left < 0 ? 0 : left > INT_MAX ? INT_MAX : (int)left;
    }

    struct pollfd *entries = (struct pollfd *)wanted.data;
    struct pollable **pollables = (struct pollable **)owners.data;
    size_t count = wanted.length / sizeof(*entries);
    if (poll(entries, count, timeout_ms) < 0 && errno != EINTR)
        return negative_errno();
    for (size_t i = 0; i < count; i++)
        pollables[i]->ready = entries[i].revents != 0;

    buffer_truncate(&wanted, 0);
    buffer_truncate(&owners, 0);
    wake_at = INT64_MAX;
    return 0;
}
