/* Starts the server or the gateway, as its own unprivileged user. It dies with the launcher. */
#pragma once

#include <stdbool.h>

#include "launcher/state.h"

enum {
    SERVICE_FIRST_FD = 3,
    SERVICE_FDS_MAX = 3,
};

struct service {
    const char *program;
    struct service_account account;
    char **argv; /* the first is filled in */
    int fds[SERVICE_FDS_MAX];
    int fd_count;
};

/* Returns its process id. It finds `fds` in order from SERVICE_FIRST_FD. */
must_check pid_t service_start(const struct service *service, struct error *err);

/* Whether an exit, as waitpid() gave it, says nothing about the service's ability to run. */
bool service_was_killed(int status);

void service_log_death(const char *role, int status);
