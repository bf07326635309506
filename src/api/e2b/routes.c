#include "api/create.h"
#include "api/e2b/e2b.h"
#include "api/router.h"

#define SANDBOX "/sandboxes/{sandbox}"
#define PROCESS "/process.Process/"
#define FILESYSTEM "/filesystem.Filesystem/"
#define UNBUILT(pattern, feature)                           \
    {                                                       \
        NULL, pattern, ACCESS_READ, BODY_RAW, NULL, feature \
    }

const struct route E2B_ROUTES[] = {
    {"POST", PROCESS "Start", ACCESS_ENVD, BODY_STREAM_RPC, envd_start, NULL},
    {"POST", PROCESS "Connect", ACCESS_ENVD, BODY_STREAM_RPC, envd_connect, NULL},
    {"POST", PROCESS "List", ACCESS_ENVD, BODY_UNARY_RPC, envd_list, NULL},
    {"POST", PROCESS "SendInput", ACCESS_ENVD, BODY_LARGE_UNARY_RPC, envd_send_input, NULL},
    {"POST", PROCESS "StreamInput", ACCESS_ENVD, BODY_CLIENT_STREAM_RPC, envd_stream_input, NULL},
    {"POST", PROCESS "CloseStdin", ACCESS_ENVD, BODY_UNARY_RPC, envd_close_stdin, NULL},
    {"POST", PROCESS "SendSignal", ACCESS_ENVD, BODY_UNARY_RPC, envd_send_signal, NULL},
    {"POST", PROCESS "Update", ACCESS_ENVD, BODY_UNARY_RPC, envd_update, NULL},

    {"POST", FILESYSTEM "Stat", ACCESS_ENVD, BODY_UNARY_RPC, envd_stat, NULL},
    {"POST", FILESYSTEM "MakeDir", ACCESS_ENVD, BODY_UNARY_RPC, envd_make_dir, NULL},
    {"POST", FILESYSTEM "Move", ACCESS_ENVD, BODY_UNARY_RPC, envd_move, NULL},
    {"POST", FILESYSTEM "ListDir", ACCESS_ENVD, BODY_UNARY_RPC, envd_list_dir, NULL},
    {"POST", FILESYSTEM "Remove", ACCESS_ENVD, BODY_UNARY_RPC, envd_remove, NULL},
    {"POST", FILESYSTEM "WatchDir", ACCESS_ENVD, BODY_STREAM_RPC, envd_watch_dir, NULL},
    {"POST", FILESYSTEM "CreateWatcher", ACCESS_ENVD, BODY_UNARY_RPC, envd_create_watcher, NULL},
    {"POST", FILESYSTEM "GetWatcherEvents", ACCESS_ENVD, BODY_UNARY_RPC, envd_get_watcher_events, NULL},
    {"POST", FILESYSTEM "RemoveWatcher", ACCESS_ENVD, BODY_UNARY_RPC, envd_remove_watcher, NULL},

    {"GET", "/files", ACCESS_ENVD_SIGNED, BODY_RAW, envd_download, NULL},
    {"POST", "/files", ACCESS_ENVD_SIGNED, BODY_RAW, envd_upload, NULL},
    {"GET", "/health", ACCESS_ENVD_OPEN, BODY_RAW, call_reply_empty, NULL},

    {"POST", "/sandboxes", ACCESS_ACT, BODY_JSON, e2b_create, NULL},
    {"POST", "/v2/sandboxes", ACCESS_ACT, BODY_JSON, e2b_create_v2, NULL},
    {"GET", "/sandboxes", ACCESS_READ, BODY_RAW, e2b_list_all, NULL},
    {"GET", "/v2/sandboxes", ACCESS_READ, BODY_RAW, e2b_list, NULL},
    UNBUILT("/sandboxes/metrics", "metrics for several sandboxes at once"),
    {"GET", SANDBOX, ACCESS_READ, BODY_RAW, e2b_get, NULL},
    {"DELETE", SANDBOX, ACCESS_ACT, BODY_RAW, kill_and_reply, NULL},
    {"POST", SANDBOX "/connect", ACCESS_ACT, BODY_JSON, e2b_connect, NULL},
    {"POST", "/v2" SANDBOX "/connect", ACCESS_ACT, BODY_JSON, e2b_connect, NULL},
    {"POST", SANDBOX "/timeout", ACCESS_ACT, BODY_JSON, e2b_set_timeout, NULL},
    {"POST", SANDBOX "/refreshes", ACCESS_ACT, BODY_JSON, e2b_refresh, NULL},
    {"GET", SANDBOX "/metrics", ACCESS_READ, BODY_RAW, e2b_metrics, NULL},
    {"GET", SANDBOX "/logs", ACCESS_READ, BODY_RAW, e2b_logs, NULL},
    {"GET", "/v2" SANDBOX "/logs", ACCESS_READ, BODY_RAW, e2b_logs_v2, NULL},
    {"PUT", SANDBOX "/network", ACCESS_ACT, BODY_JSON, e2b_update_network, NULL},

    {"POST", "/secrets", ACCESS_ACT, BODY_JSON, e2b_create_secret, NULL},
    {"GET", "/secrets", ACCESS_READ, BODY_RAW, e2b_list_secrets, NULL},
    {"GET", "/secrets/{}", ACCESS_READ, BODY_RAW, e2b_get_secret, NULL},
    {"POST", "/secrets/{}", ACCESS_ACT, BODY_JSON, e2b_update_secret, NULL},
    {"DELETE", "/secrets/{}", ACCESS_ACT, BODY_RAW, e2b_delete_secret, NULL},

    UNBUILT(SANDBOX "/pause", "pause and resume"),
    UNBUILT(SANDBOX "/resume", "pause and resume"),
    UNBUILT(SANDBOX "/paused-retention", "pause and resume"),
    UNBUILT(SANDBOX "/fork", "forks"),
    UNBUILT(SANDBOX "/snapshots", "snapshots"),
    UNBUILT("/snapshots*", "snapshots"),
    UNBUILT("/unstable" SANDBOX "/record", "E2B's sandbox records"),
    UNBUILT("/volumes*", "volumes"),
    UNBUILT("/templates*", "template builds"),
    UNBUILT("/v2/templates*", "template builds"),
    UNBUILT("/v3/templates*", "template builds"),
    UNBUILT("/default-templates", "template builds"),
    UNBUILT("/volumecontent*", "volumes"),
    UNBUILT("/mcp", "an MCP server"),
    {0},
};
