/* A tier is one way to put a boundary around an agent. Nothing above this table asks which one it has.
 *
 * The launcher and its keepers work in the state directory, so relative paths here start there. */
#pragma once

#include "policy/policy.h"
#include "tiers/cgroup_host.h"
#include "tiers/network.h"
#include "wire/keeper_protocol.h"

/* Within the state directory. Mounts there exist only in berm's own mount namespaces. */
#define MOUNTS_DIRECTORY "mounts"
#define TEMPLATES_DIRECTORY "templates"

struct tier_host {
    struct cgroup_host cgroups;
    char agent_path[PATH_MAX];
};

/* A request that the launcher has checked. */
struct sandbox_spec {
    char id[SANDBOX_ID_SIZE];
    char image_digest[DIGEST_SIZE];
    char policy[NAME_SIZE];
    enum syscall_profile syscalls;
    bool allow_root;
    struct limits limits;
    uint32_t serial; /* counts starts, to spread sandboxes over CPUs and id ranges */
    int directory;   /* the sandbox's own, which root owns */
};

/* A running sandbox. A tier's own state follows this in the same allocation. */
struct box {
    int exited;      /* readable once the agent has gone */
    int diagnostics; /* what the agent says about itself; hostile, and non-blocking */
};

struct tier {
    /* In the launcher: once, and then before each start for what sandboxes share. */
    int (*probe)(const struct tier_host *host, struct error *err);
    int (*prepare)(const struct sandbox_spec *spec, struct error *err);

    /* In the keeper, which is process 1 of a namespace of its own: all that these start dies with it.
     * Whatever else they make must be recorded in the sandbox's directory first, for destroy() to find. */
    int (*start)(const struct tier_host *host, const struct sandbox_spec *spec, struct box **ret_box,
                 struct error *err);
    /* Returns a new descriptor for the agent's stream. */
    int (*connect)(struct box *box, struct error *err);
    /* Makes new sockets, on which all of the sandbox's outbound TCP and DNS then land. */
    int (*open_network)(struct box *box, struct gateway_sockets *ret_sockets, struct error *err);
    int (*usage)(struct box *box, bool counters_only, struct usage *ret_usage, struct error *err);
    /* Returns when every process is gone. usage() still works afterwards. */
    void (*kill)(struct box *box);
    void (*release)(struct box *box);

    /* In a keeper or the launcher, once nothing runs: removes what the directory records, from any step. */
    int (*destroy)(const char *id, int directory, struct error *err);
};

/* NULL if this version has no such tier. */
const struct tier *tier_find(enum isolation isolation);
