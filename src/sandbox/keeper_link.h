/* The server's end of the link to a keeper. It stays until the keeper has cleaned up, which is after the
 * sandbox is over, and has the launcher sweep if the keeper does not get that far. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "base/error.h"
#include "wire/keeper_protocol.h"

struct keeper_link;

struct keepers {
    struct event_base *loop;
    int launcher;
    int state_directory;
    LIST_HEAD(, keeper_link) links;
};

struct keeper_callbacks {
    /* Takes over the descriptor. */
    void (*on_ready)(void *owner, int agent_stream);
    /* `usage` is NULL if it could not be measured. */
    void (*on_usage)(void *owner, uint64_t request, const struct usage *usage);
    /* Takes over the descriptor, or gets a negative errno in place of all that were asked for. */
    void (*on_socket)(void *owner, int socket);

    /* One of these comes last, and the owner must then forget the link. */
    void (*on_failed)(void *owner, int code, const char *message);
    void (*on_ended)(void *owner, enum keeper_ending ending, const struct usage *usage);
    void (*on_lost)(void *owner);
};

must_check int keeper_launch(struct keepers *keepers, const struct launcher_request *request,
                             const struct keeper_callbacks *callbacks, void *owner,
                             struct keeper_link **ret_link, struct error *err);

/* -ESRCH if the keeper is gone, in which case a sweep has been asked for. */
must_check int keeper_reconnect(struct keepers *keepers, const char *id,
                                const struct keeper_callbacks *callbacks, void *owner,
                                struct keeper_link **ret_link, struct error *err);

/* Once this returns, the message reaches the keeper even if the server dies. */
must_check int keeper_send(struct keeper_link *link, enum keeper_message_type type, uint64_t value);

/* The note that a keeper left about an ending, if any. */
bool keeper_read_note(const struct keepers *keepers, const char *id, enum keeper_ending *ret_ending,
                      int64_t *ret_wall_ms);
void keeper_discard_note(const struct keepers *keepers, const char *id);

/* Leaves the keepers running. */
void keepers_disconnect(struct keepers *keepers);
