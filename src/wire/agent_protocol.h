/* What the server asks of an agent. An agent lives as long as its sandbox, across upgrades of the server, so
 * numbers here keep their meaning, and messages only ever gain fields at their end. */
#pragma once

#include "wire/frame.h"

enum {
    AGENT_PROTOCOL_VERSION = 1,
    HELLO_NONCE_SIZE = 16,

    /* A channel starts with this much credit each way. A frame may be sent while any is left, and costs its
     * whole size. */
    CHANNEL_WINDOW = 256 * 1024,
    CHANNELS_MAX = 512,
    CHUNK_SIZE = 64 * 1024, /* of file and command bytes in one frame */

    COMMANDS_MAX = 256,         /* running in one sandbox */
    REQUEST_SIZE_MAX = 250000,  /* a command's arguments and variables together, as encoded */
    ARGUMENT_SIZE_MAX = 131071, /* one of them: the kernel's limit */
    FILE_METADATA_SIZE_MAX = 4096,

    /* Free bytes. ext4 turns a write away a little before the last block is gone. */
    DISK_FULL_BELOW = 1 << 20,
};

/* Arguments, then "->" the items, then "=>" the result. A selector is a u32 pid and a tag, of which the tag
 * counts if the pid is 0. An empty user is the sandbox's default. Variables are a list of NAME=VALUE. */
enum agent_operation {
    /* host name, user, workdir, u8 may become root, variables, a string of PEM certificates to trust */
    AGENT_SETUP = 1,

    /* user, u32 COMMAND_ flags, u32 columns, u32 rows, u64 timeout in ms or 0, tag, cwd, argv, variables
     * -> enum command_item => u8 enum command_ending, u32 wait status */
    AGENT_START = 2,
    /* selector, u32 COMMAND_ flags, u64 offset or OFFSET_UNREAD -> and => as for AGENT_START */
    AGENT_ATTACH = 3,
    /* -> u32 pid, tag, cwd, argv, variables */
    AGENT_LIST_COMMANDS = 4,
    /* selector, u8 close afterwards; takes input */
    AGENT_INPUT = 5,
    /* selector, u32 signal. SIGKILL goes to all descendants, and is answered when they are gone. */
    AGENT_SIGNAL = 6,
    /* selector, u32 columns, u32 rows */
    AGENT_RESIZE = 7,

    /* Each of these starts with a user and a path. */
    AGENT_STAT = 8,           /* => entry */
    AGENT_MAKE_DIRECTORY = 9, /* u32 mode or MODE_UNSET, u64 mtime or MTIME_UNSET, u8 may exist => entry */
    AGENT_MAKE_SYMLINK = 10,  /* target */
    AGENT_MOVE = 11,          /* destination => entry */
    AGENT_REMOVE = 12,
    AGENT_LIST_DIRECTORY = 13, /* u32 depth -> relative path, entry; the path itself comes first */
    AGENT_READ_FILE = 14,      /* -> u64 size or SIZE_UNKNOWN, then raw chunks */
    AGENT_WRITE_FILE = 15, /* u32 mode, u64 mtime, list of metadata names and values; takes input => entry */
    AGENT_WATCH = 16,      /* u32 WATCH_ flags -> an empty item, then changes */
    AGENT_CREATE_WATCHER = 17, /* u32 WATCH_ flags => u32 watcher */

    AGENT_POLL_WATCHER = 18,   /* u32 watcher -> changes */
    AGENT_REMOVE_WATCHER = 19, /* u32 watcher */
};

/* Errno values with a meaning of their own in FRAME_DONE. */
enum {
    AGENT_UNKNOWN_USER = ENOKEY,
    AGENT_ROOT_FORBIDDEN = EKEYREVOKED,
    AGENT_COMMAND_NOT_FOUND = ENOPKG,
    AGENT_NOT_EXECUTABLE = ENOEXEC,
    AGENT_OUT_OF_PROCESSES = EPROTONOSUPPORT,
    AGENT_READER_STALLED = ENOBUFS,
};

enum {
    COMMAND_STDIN = 1 << 0, /* a pipe, rather than /dev/null */
    COMMAND_TERMINAL = 1 << 1,
    COMMAND_PATIENT = 1 << 2,   /* this reader may hold the command's output back for any time */
    COMMAND_NO_FOLLOW = 1 << 3, /* stop at the end of what is stored */
    COMMAND_END_ONLY = 1 << 4,  /* send no output, and leave it unread for others */
};

#define OFFSET_UNREAD UINT64_MAX /* from the first byte that no reader has been sent */
#define SIZE_UNKNOWN UINT64_MAX
#define MODE_UNSET UINT32_MAX
#define MTIME_UNSET UINT64_MAX

/* The first byte of a command's item. */
enum command_item {
    ITEM_STDOUT = 1, /* raw bytes follow these three */
    ITEM_STDERR = 2,
    ITEM_TERMINAL = 3,
    ITEM_STARTED = 4, /* u32 pid, u64 offset; always first */
    ITEM_GAP = 5,     /* u64 bytes that are no longer stored */
};

enum command_ending {
    COMMAND_STILL_RUNNING = 0,
    COMMAND_EXITED = 1,
    COMMAND_TIMED_OUT = 2,
};

enum {
    WATCH_RECURSIVE = 1 << 0,
    WATCH_WITH_ENTRY = 1 << 1,
};

/* A change is one of these as a u8, the relative path, and an entry if one was asked for and exists. */
enum change_kind {
    CHANGE_CREATE,
    CHANGE_WRITE,
    CHANGE_REMOVE,
    CHANGE_RENAME,
    CHANGE_CHMOD,
    CHANGE_KIND_COUNT,
};
