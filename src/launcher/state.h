/* The state directory, and the accounts that own parts of it. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

#define SERVER_USER "berm-server"
#define ADMIN_GROUP "berm"

struct state {
    int directory;
    int sandboxes;
    int endings;
    int log;
    uid_t server_uid;
    gid_t server_gid;
    gid_t admin_gid;
};

/* Creates what is missing, and makes it the working directory. */
must_check int state_open(struct state *ret_state, struct error *err);
