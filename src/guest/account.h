/* The guest's users and groups. Their files belong to the workload, so they are read afresh, and bounded. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"

enum {
    ACCOUNT_GROUPS_MAX = 64
};

struct account {
    char name[NAME_SIZE];
    char home[PATH_MAX];
    uid_t uid;
    gid_t gid;
    gid_t groups[ACCOUNT_GROUPS_MAX];
    size_t group_count;
};

/* `user` is a name or a number. Root and numbers need no line in /etc/passwd. */
must_check int account_find(const char *user, struct account *ret_account, struct error *err);

/* Remembers the last answers, since neighbouring files mostly share an owner. A zeroed one is empty. */
struct owner_names {
    uid_t uid;
    gid_t gid;
    char user[NAME_SIZE];
    char group[NAME_SIZE];
};

/* An id without a name is written as its number. */
void owner_names_find(struct owner_names *names, uid_t uid, gid_t gid);

/* Makes file calls as the account until act_as_agent(), which aborts if it fails. With `privileged`, the
 * account decides who owns what is created, but not what is permitted. */
must_check int act_as(const struct account *account, bool privileged, struct error *err);
void act_as_agent(void);

/* Makes effective again the capabilities that a change of user has only set aside. */
must_check int raise_capabilities(void);
