/* The agent's one wait. Each turn, every part says what it waits for, the loop marks what is ready, and every
 * part then takes a step. Nothing is freed between the first two, and the loop runs no callbacks. */
#pragma once

#include <poll.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/scope.h"

struct pollable {
    int fd;
    bool ready;
};

/* These hold for the next wait only. A closed descriptor is ignored. */
void loop_want(struct pollable *pollable, short events);
void loop_wake_at(int64_t boot_ms);
void loop_wake_now(void);

must_check int loop_wait(void);
