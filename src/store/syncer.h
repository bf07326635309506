/* A thread that flushes the database's log to disk and folds it into the database, so that the loop need not.
 */
#pragma once

#include <event2/event.h>
#include <sqlite3.h>
#include <stdbool.h>
#include <sys/queue.h>

#include "base/error.h"

struct syncer;

/* A zeroed one is idle. */
struct sync_waiter {
    void (*on_synced)(void *owner, int outcome);
    void *owner;
    uint64_t commit;
    LIST_ENTRY(sync_waiter) link;
};

must_check int syncer_start(sqlite3 *database, struct event_base *loop, struct syncer **ret_syncer,
                            struct error *err);
void syncer_stop(struct syncer *syncer);

/* Calls back from the loop once all that is committed by now is on disk. */
void syncer_wait(struct syncer *syncer, struct sync_waiter *waiter,
                 void (*on_synced)(void *owner, int outcome), void *owner);
void sync_waiter_cancel(struct sync_waiter *waiter);
