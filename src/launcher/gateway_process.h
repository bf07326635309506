/* Keeps a gateway running. Its sockets outlive it, so a caller that finds it dead waits for the next. */
#pragma once

#include <stdint.h>

#include "launcher/service.h"

struct gateway_process {
    struct service service;
    pid_t pid;        /* 0 while there is none */
    int64_t start_ms; /* when it started, or when the next is to */
    int pause_ms;
};

/* Opens the two sockets and the sealing key, which is created if there is none. Starts nothing yet. */
must_check int gateway_process_open(struct gateway_process *gateway, const struct state *state,
                                    struct error *err);

/* Starts a gateway if one is due. Returns the milliseconds until it should be called again, or -1. */
int gateway_process_tend(struct gateway_process *gateway);

/* Plans the next start: the sooner this gateway died after others, the later. */
void gateway_process_exited(struct gateway_process *gateway, int status);

/* Returns once the gateway and its sockets are gone. */
void gateway_process_close(struct gateway_process *gateway, const struct state *state);
