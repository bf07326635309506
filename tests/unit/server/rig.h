/* The real server in this process, between a client and mocks of the launcher, the gateway, a keeper and an
 * agent. There is room for one sandbox at a time. */
#pragma once

#include <endian.h>
#include <netinet/in.h>
#include <signal.h>

#include "api/router.h"
#include "base/clock.h"
#include "base/unix_socket.h"
#include "http/connection.h"

#include "installation.h"
#include "mock_agent.h"
#include "mock_gateway.h"

struct reply {
    int status;
    bool whole; /* rather than broken off */
    char type[64];
    struct buffer body;
};

static struct {
    struct scratch scratch;
    struct api api;
    struct http_server *http;
    int launcher, keeper;
    struct stream agent;
    struct mock_gateway gateway;

    void (*on_frame)(struct frame *frame); /* the agent, once it is set up */
    struct usage usage;                    /* what the keeper measures */
    bool remote;                           /* the client comes over loopback, not the admin socket */
    bool no_sockets;                       /* the keeper cannot open the network */
    void (*while_waiting)(void);           /* runs when all is still, and a reply has yet to come */

    char id[SANDBOX_ID_SIZE];
    int sweeps;
    int networks_opened;
    struct reply reply;
} rig;

static inline void keeper_say(int link, enum keeper_message_type type, uint64_t value, int fd)
{
    struct keeper_message message = {KEEPER_PROTOCOL_VERSION, type, value, rig.usage};
    require(send_with_fd(link, &message, sizeof(message), fd) == 0);
}

static inline void keeper_vanish(void)
{
    close_fd(&rig.keeper);
    stream_close(&rig.agent);
}

static inline bool step_launcher(void)
{
    struct launcher_request request;
    autoclose int link = -1, stream = -1;
    if (receive_with_fd(rig.launcher, &request, sizeof(request), &link) <= 0)
        return false;
    if (request.type == LAUNCHER_SWEEP) {
        rig.sweeps++;
    } else if (rig.keeper >= 0) {
        keeper_say(link, KEEPER_FAILED, EAGAIN, -1);
    } else {
        copy_string(rig.id, sizeof(rig.id), request.id);
        rig.keeper = move_fd(&link);
        open_pair(SOCK_STREAM, &rig.agent.fd, &stream);
        keeper_say(rig.keeper, KEEPER_READY, 0, stream);
    }
    return true;
}

static inline bool step_keeper(void)
{
    struct keeper_message message;
    if (rig.keeper < 0 || recv(rig.keeper, &message, sizeof(message), 0) <= 0)
        return false;
    if (message.type == KEEPER_GET_COUNTERS || message.type == KEEPER_GET_USAGE)
        keeper_say(rig.keeper, KEEPER_USAGE, message.value, -1);
    if (message.type == KEEPER_OPEN_NETWORK && rig.no_sockets) {
        keeper_say(rig.keeper, KEEPER_NO_SOCKETS, EMFILE, -1);
    } else if (message.type == KEEPER_OPEN_NETWORK) {
        autoclose int listener = -1, resolver = -1;
        open_pair(SOCK_DGRAM, &listener, &resolver);
        keeper_say(rig.keeper, KEEPER_SOCKET, 0, listener);
        keeper_say(rig.keeper, KEEPER_SOCKET, 0, resolver);
        rig.networks_opened++;
    }
    if (message.type == KEEPER_KILL) {
        keeper_say(rig.keeper, KEEPER_ENDED, ENDING_REQUESTED, -1);
        keeper_say(rig.keeper, KEEPER_CLEANED, 0, -1);
        keeper_vanish();
    }
    return true;
}

static inline bool step_agent(void)
{
    if (rig.agent.fd < 0)
        return false;
    struct frame frame;
    bool heard = agent_receive(&rig.agent, &frame);
    if (heard && frame.type == FRAME_HELLO)
        agent_answer_hello(&rig.agent, &frame);
    else if (heard && frame.type == FRAME_OPEN && frame.payload.data[0] == AGENT_SETUP)
        stream_send_control(&rig.agent, FRAME_DONE, frame.channel, BYTES("\0\0\0\0"));
    else if (heard)
        rig.on_frame(&frame);
    size_t backlog = stream_backlog(&rig.agent);
    return (stream_flush(&rig.agent) == 0 && stream_backlog(&rig.agent) < backlog) || heard;
}

/* Runs until neither the server nor a mock has anything to do. */
static inline void rig_settle(void)
{
    do
        require(event_base_loop(rig.api.registry.loop, EVLOOP_NONBLOCK) >= 0);
    while (step_agent() || step_keeper() || step_launcher() || mock_gateway_step(&rig.gateway));
}

static inline void read_chunks(struct buffer *raw)
{
    for (char *end; strstr(buffer_string(raw), "\r\n");) {
        size_t size = strtoul(buffer_string(raw), &end, 16);
        buffer_consume(raw, (size_t)(end - buffer_string(raw)) + 2);
        require(raw->length >= size + 2 && after_prefix(buffer_string(raw) + size, "\r\n"));
        buffer_append(&rig.reply.body, raw->data, size);
        buffer_consume(raw, size + 2);
        rig.reply.whole = size == 0;
    }
    require(raw->length == 0);
}

static inline void read_reply(struct buffer *raw)
{
    buffer_free(&rig.reply.body);
    rig.reply = (struct reply){0};
    autofree char *head = NULL;
    for (const char *end; rig.reply.status < 200;) {
        require((end = strstr(buffer_string(raw), "\r\n\r\n")));
        free(head);
        head = strndup(buffer_string(raw), (size_t)(end - buffer_string(raw)) + 4);
        buffer_consume(raw, strlen(head));
        require(sscanf(head, "HTTP/1.1 %d", &rig.reply.status) == 1);
    }
    const char *type = strcasestr(head, "\nContent-Type: "), *length = strcasestr(head, "\nContent-Length: ");
    require(!type || sscanf(type, "%*s %63[^\r]", rig.reply.type) == 1);
    if (strcasestr(head, "\nTransfer-Encoding: chunked")) {
        read_chunks(raw);
        return;
    }
    size_t promised = raw->length;
    require((!length || sscanf(length, "%*s %zu", &promised) == 1) && raw->length <= promised);
    rig.reply.whole = raw->length == promised;
    buffer_append(&rig.reply.body, raw->data, raw->length);
}

static inline int connect_client(void)
{
    int client, theirs;
    if (rig.remote) {
        struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
        struct sockaddr *name = (struct sockaddr *)&address;
        socklen_t size = sizeof(address);
        autoclose int listener = socket(AF_INET, SOCK_STREAM, 0);
        require(bind(listener, name, size) == 0 && listen(listener, 1) == 0 &&
                getsockname(listener, name, &size) == 0);
        client = socket(AF_INET, SOCK_STREAM, 0);
        require(connect(client, name, size) == 0 && set_nonblocking(client) == 0);
        theirs = accept4(listener, NULL, NULL, SOCK_NONBLOCK);
    } else {
        open_pair(SOCK_STREAM, &client, &theirs);
    }
    connection_accept(rig.http, theirs, !rig.remote, false);
    return client;
}

/* In `head`, lines end with '\n', '@' is the sandbox's id and '$' its token. Returns the reply's status. */
static inline int rig_ask(const char *head, const void *body, size_t size)
{
    autofree_buffer struct buffer unsent = {0}, raw = {0};
    struct digest token = registry_access_token(&rig.api.registry, rig.id);
    for (; *head; head++)
        buffer_append_string(&unsent, *head == '\n'  ? "\r\n"
                                      : *head == '@' ? rig.id
                                      : *head == '$' ? token.hex
                                                     : (char[]){*head, 0});
    buffer_printf(&unsent, "\r\nConnection: close\r\nContent-Length: %zu\r\n\r\n", size);
    buffer_append(&unsent, body, size);

    autoclose int client = connect_client();
    for (int64_t give_up = clock_boot_ms() + 20000;;) {
        require(clock_boot_ms() < give_up);
        ssize_t count = unsent.length ? send(client, unsent.data, unsent.length, 0) : 0;
        buffer_consume(&unsent, count > 0 ? (size_t)count : 0);
        rig_settle();
        count = recv(client, buffer_reserve(&raw, 8192), 8192, 0);
        if (count == 0 || (count < 0 && errno != EAGAIN))
            break;
        if (count < 0 && rig.while_waiting)
            rig.while_waiting();
        if (count > 0)
            buffer_commit(&raw, (size_t)count);
        else
            usleep(200);
    }
    close_fd(&client);
    rig_settle();
    read_reply(&raw);
    return rig.reply.status;
}

#define HEAD(request) request " HTTP/1.1\nHost: a.test"
#define ENVD(request) HEAD(request) "\nE2b-Sandbox-Id: @\nX-Access-Token: $"
#define UNARY(method) ENVD("POST /" method) "\nContent-Type: application/json"
#define STREAMING(method) ENVD("POST /" method) "\nContent-Type: application/connect+json"

static inline struct sandbox *rig_sandbox(void)
{
    return registry_find(&rig.api.registry, rig.id);
}

static inline void rig_provide_sandbox(void)
{
    if (!rig_sandbox())
        require(rig_ask(HEAD("POST /berm/v1/sandboxes"), NULL, 0) == 201);
}

/* Has the agent send a script's frames. Each is its type and its size in a byte each, and then its payload.
 */
static inline void agent_play(uint32_t channel, struct reader script)
{
    while (script.size >= 2) {
        uint8_t type = get_u8(&script);
        size_t size = get_u8(&script);
        size = size < script.size ? size : script.size;
        stream_send_control(&rig.agent, type, channel, script.data, size);
        script.data += size;
        script.size -= size;
    }
}

/* Fails unless the body is what its type promises, as far as it goes. */
static inline void require_sound_reply(void)
{
    const struct reply *reply = &rig.reply;
    const char *next = buffer_string(&reply->body), *end = next + reply->body.length;
    bool connect = string_equal(reply->type, "application/connect+json");
    bool framed = connect || string_equal(reply->type, "application/vnd.berm.stream");
    bool lines = string_equal(reply->type, "application/jsonl");
    if (!framed && !lines && !(reply->whole && string_equal(reply->type, "application/json")))
        return;

    uint8_t kind = 0;
    for (size_t size; next < end; next += size) {
        size = lines ? strcspn(next, "\n") + 1 : (size_t)(end - next);
        if (framed) {
            uint32_t length;
            require(size >= 5 && !(connect && kind != 0));
            kind = (uint8_t)*next;
            size = be32toh(*(uint32_t *)memcpy(&length, next + 1, sizeof(length)));
            next += 5;
        }
        require(size <= (size_t)(end - next));
        if (framed && !connect && (kind <= ITEM_TERMINAL || size == 0))
            continue;
        autojson json_t *value = json_loadb(next, size, JSON_REJECT_DUPLICATES, NULL);
        require(value);
    }
    require(!connect || reply->whole == (kind != 0));
}

static inline void rig_start(void)
{
    static const struct http_limits limits = {.head_size = 32768,
                                              .header_count = 128,
                                              .connections = 4,
                                              .head_timeout_ms = 60000,
                                              .body_timeout_ms = 60000,
                                              .write_timeout_ms = 60000,
                                              .idle_timeout_ms = 60000};
    struct registry *registry = &rig.api.registry;
    require(signal(SIGPIPE, SIG_IGN) != SIG_ERR);
    installation_create(&rig.scratch);
    rig.keeper = rig.agent.fd = -1;
    registry->loop = event_base_new();
    registry->keepers = (struct keepers){.loop = registry->loop, .state_directory = rig.scratch.fd};
    open_pair(SOCK_SEQPACKET, &rig.launcher, &registry->keepers.launcher);

    char path[PATH_MAX];
    struct error err;
    require(format_string(path, sizeof(path), "%s/berm.db", rig.scratch.path));
    require(store_open(path, registry->loop, &registry->store, &err) == 0 &&
            registry_init(registry, &err) == 0);
    require(http_server_new(registry->loop, &limits, route_request, &rig.api, &rig.http, &err) == 0);
    mock_gateway_start(&rig.gateway, rig.scratch.fd);
    require(sandboxes_recover(registry, &err) == 0);
    rig_settle();
}

static inline void rig_stop(void)
{
    struct registry *registry = &rig.api.registry;
    http_server_free(rig.http);
    sandboxes_release(registry);
    store_close(registry->store);
    event_base_free(registry->loop);
    keeper_vanish();
    mock_gateway_stop(&rig.gateway);
    close_fd(&rig.launcher);
    close_fd(&registry->keepers.launcher);
    buffer_free(&rig.reply.body);
    scratch_remove(&rig.scratch);
    memset(&rig, 0, sizeof(rig));
}
