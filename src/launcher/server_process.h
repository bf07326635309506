/* Starts the server, as its own unprivileged user. */
#pragma once

#include "launcher/state.h"

struct server_process {
    pid_t pid;
    int requests;
};

/* `argv` is the launcher's own, whose options are the server's too. */
must_check int server_process_start(const struct state *state, int admin_socket, char **argv,
                                    struct server_process *ret_server, struct error *err);
