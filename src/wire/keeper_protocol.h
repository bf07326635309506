/* Messages from the server to the launcher, and between the server and a keeper. Each is one packet on a
 * SOCK_SEQPACKET socket. A keeper outlives upgrades of the server, so the layout of its messages changes
 * only with the version. */
#pragma once

#include <stdint.h>

#include "base/text.h"

enum {
    KEEPER_PROTOCOL_VERSION = 1,
    SANDBOXES_MAX = 4000, /* alive on one host: each takes 65,536 user ids */
};

/* Within the state directory. */
#define IMAGES_DIRECTORY "images"
#define SANDBOXES_DIRECTORY "sandboxes"
#define SERVER_DIRECTORY "server"
#define ENDINGS_DIRECTORY "endings"

/* Within a sandbox's directory. */
#define KEEPER_SOCKET_NAME "keeper.sock"

/* The descriptors that the server is started with. */
enum {
    SERVER_FD_LAUNCHER = 3,
    SERVER_FD_ADMIN_SOCKET = 4,
};

enum launcher_request_type {
    LAUNCHER_START = 1, /* the attached socket becomes the new keeper's link */
    LAUNCHER_SWEEP = 2, /* removes what a dead keeper left; uses only the id */
    LAUNCHER_SERVER_READY = 3,
};

/* Ids and bounded numbers, and nothing that names a host path, user or flag. */
struct launcher_request {
    uint32_t type;
    uint32_t isolation;
    uint32_t syscalls;
    uint32_t allow_root;
    uint32_t millicpus;
    uint32_t processes;
    uint64_t memory_bytes;
    uint64_t disk_bytes;
    uint64_t lifetime_ms;
    char id[SANDBOX_ID_SIZE];
    char image_digest[DIGEST_SIZE];
    char policy[NAME_SIZE]; /* whose file names the profile, if `syscalls` is a custom one */
};

enum keeper_message_type {
    /* To the keeper. */
    KEEPER_SET_DEADLINE = 1, /* `value` ms from now. The first also confirms the start. */
    KEEPER_GET_COUNTERS = 2, /* answered by KEEPER_USAGE with only the counters and the disk filled in */
    KEEPER_GET_USAGE = 3,
    KEEPER_KILL = 4,

    /* To the server. */
    KEEPER_READY = 5,  /* first on every link, with the agent's stream attached */
    KEEPER_FAILED = 6, /* the start failed: `value` is an errno, and the packet goes on with a message */
    KEEPER_USAGE = 7,  /* `value` repeats the request's */
    KEEPER_ENDED = 8,  /* every process is gone; `value` is an enum keeper_ending */
    KEEPER_CLEANED = 9,
    KEEPER_NO_USAGE = 10, /* in place of KEEPER_USAGE, if it could not be measured */

    /* To the keeper, and its answers. The keeper keeps no copy, so a dead gateway refuses connections. */
    KEEPER_OPEN_NETWORK = 11,
    KEEPER_SOCKET = 12,     /* twice, with the gateway's TCP listener and its DNS socket attached in turn */
    KEEPER_NO_SOCKETS = 13, /* in place of both; `value` is an errno */
};

/* Unless it was asked for, an ending is also left in ENDINGS_DIRECTORY for a server that was not there to
 * hear it, as a link named by the sandbox's id whose text is "ENDING WALL_MS". */
enum keeper_ending {
    ENDING_REQUESTED = 1,
    ENDING_DEADLINE = 2,
    ENDING_AGENT_EXITED = 3,
    ENDING_AGENT_OUT_OF_MEMORY = 4,
    ENDING_UNCONFIRMED = 5, /* the server went away before it could acknowledge the start */
};

struct usage {
    uint64_t memory_kills;
    uint64_t refused_forks;
    uint64_t processes;
    uint64_t disk_used;
    uint64_t disk_free;
    uint64_t inodes_free;

    uint64_t cpu_count; /* as the workload sees it */
    uint64_t cpu_us;
    uint64_t throttled_periods;
    uint64_t memory_used; /* without the cache */
    uint64_t memory_cache;
};

struct keeper_message {
    uint32_t version;
    uint32_t type;
    uint64_t value;
    struct usage usage;
};
