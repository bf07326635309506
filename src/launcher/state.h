/* The state directory, and the accounts that own parts of it. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define SERVER_USER "berm-server"
#define GATEWAY_USER "berm-gateway"
#define ADMIN_GROUP "berm"

struct service_account {
    uid_t uid;
    gid_t gid;
};

struct state {
    int directory;
    int sandboxes;
    int endings;
    int log;
    struct service_account server;
    struct service_account gateway;
    gid_t admin_gid;
};

/* Creates what is missing, and makes it the working directory. */
must_check int state_open(struct state *ret_state, struct error *err);
