#include "store/syncer.h"

#include <fcntl.h>
#include <pthread.h>
#include <string.h>
#include <sys/eventfd.h>
#include <time.h>

#include "base/log.h"

enum {
    GATHER_NS = 50 * 1000 * 1000,
    CHECKPOINT_PAGES = 1000,
    /* The log restarts only if a checkpoint catches up with the writer, which under load it may never do. */
    FORCED_CHECKPOINT_PAGES = 16000,
};

struct syncer {
    sqlite3 *writer;
    sqlite3 *checkpointer;
    int log;
    int wakeup;
    struct event *wakeup_event;
    LIST_HEAD(, sync_waiter) waiters;
    pthread_t thread;
    bool running;

    /* The rest is shared with the thread. */
    pthread_mutex_t lock;
    pthread_cond_t changed;
    uint64_t committed;
    uint64_t synced;
    int log_pages;
    int outcome;
    bool urgent;
    bool stopping;
};

static int after_commit(void *context, sqlite3 *database, const char *name, int log_pages)
{
    struct syncer *syncer = context;
    (void)pthread_mutex_lock(&syncer->lock);
    if (syncer->committed++ == syncer->synced)
        (void)pthread_cond_signal(&syncer->changed);
    syncer->log_pages = log_pages;
    (void)pthread_mutex_unlock(&syncer->lock);
    if (log_pages > FORCED_CHECKPOINT_PAGES)
        (void)sqlite3_wal_checkpoint(database, name);
    return SQLITE_OK;
}

/* Called and returns with the lock held. */
static void gather_commits(struct syncer *syncer)
{
    while (syncer->committed == syncer->synced && !syncer->stopping)
        (void)pthread_cond_wait(&syncer->changed, &syncer->lock);
    struct timespec until = {0};
    (void)clock_gettime(CLOCK_MONOTONIC, &until);
    until.tv_sec += (until.tv_nsec + GATHER_NS) / 1000000000;
    until.tv_nsec = (until.tv_nsec + GATHER_NS) % 1000000000;
    while (!syncer->urgent && !syncer->stopping &&
           pthread_cond_clockwait(&syncer->changed, &syncer->lock, CLOCK_MONOTONIC, &until) == 0)
        continue;
}

static void *run_thread(void *context)
{
    struct syncer *syncer = context;
    for (bool last_round = false; !last_round;) {
        (void)pthread_mutex_lock(&syncer->lock);
        gather_commits(syncer);
        uint64_t target = syncer->committed;
        bool checkpoint = syncer->log_pages > CHECKPOINT_PAGES;
        bool awaited = syncer->urgent;
        last_round = syncer->stopping;
        syncer->urgent = false;
        (void)pthread_mutex_unlock(&syncer->lock);

        int outcome = fdatasync(syncer->log) < 0 ? negative_errno() : 0;
        if (outcome < 0)
            log_line("flush the database: %s", strerror(-outcome));

        (void)pthread_mutex_lock(&syncer->lock);
        syncer->synced = target;
        syncer->outcome = outcome;
        (void)pthread_mutex_unlock(&syncer->lock);
        if (awaited)
            (void)eventfd_write(syncer->wakeup, 1);
        if (checkpoint)
            (void)sqlite3_wal_checkpoint(syncer->checkpointer, NULL);
    }
    return NULL;
}

static void wake_waiters(evutil_socket_t fd, short events, void *context)
{
    struct syncer *syncer = context;
    eventfd_t ignored;
    (void)eventfd_read(fd, &ignored);
    (void)pthread_mutex_lock(&syncer->lock);
    uint64_t synced = syncer->synced;
    int outcome = syncer->outcome;
    (void)pthread_mutex_unlock(&syncer->lock);

    for (struct sync_waiter *waiter = LIST_FIRST(&syncer->waiters), *next; waiter; waiter = next) {
        next = LIST_NEXT(waiter, link);
        if (waiter->commit > synced)
            continue;
        void (*on_synced)(void *, int) = waiter->on_synced;
        sync_waiter_cancel(waiter);
        on_synced(waiter->owner, outcome);
    }
}

void syncer_wait(struct syncer *syncer, struct sync_waiter *waiter,
                 void (*on_synced)(void *owner, int outcome), void *owner)
{
    (void)pthread_mutex_lock(&syncer->lock);
    /* Counted as a commit of its own, so that a flush which begins after now is certain to follow. */
    *waiter = (struct sync_waiter){.on_synced = on_synced, .owner = owner, .commit = ++syncer->committed};
    syncer->urgent = true;
    (void)pthread_cond_signal(&syncer->changed);
    (void)pthread_mutex_unlock(&syncer->lock);
    LIST_INSERT_HEAD(&syncer->waiters, waiter, link);
}

void sync_waiter_cancel(struct sync_waiter *waiter)
{
    if (waiter->on_synced)
        LIST_REMOVE(waiter, link);
    waiter->on_synced = NULL;
}

static int set_up(struct syncer *syncer, struct event_base *loop, struct error *err)
{
    /* A connection finds out that the database has a log when it first reads. */
    sqlite3_filename path = sqlite3_db_filename(syncer->writer, "main");
    if (sqlite3_open_v2(path, &syncer->checkpointer, SQLITE_OPEN_READWRITE, NULL) ||
        sqlite3_exec(syncer->checkpointer, "PRAGMA user_version", NULL, NULL, NULL))
        return refuse(err, -EIO, "open a second connection: %s", sqlite3_errmsg(syncer->checkpointer));
    /* SQLite holds no locks on the log, so a descriptor of our own disturbs nothing. */
    syncer->log = open(sqlite3_filename_wal(path), O_RDONLY | O_CLOEXEC);
    if (syncer->log < 0 || (syncer->wakeup = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) < 0)
        return fail_errno(err, "open the database's log");
    syncer->wakeup_event = event_new(loop, syncer->wakeup, EV_READ | EV_PERSIST, wake_waiters, syncer);
    if (!syncer->wakeup_event || event_add(syncer->wakeup_event, NULL) < 0)
        return fail(err, -ENOMEM, "wait for flushes");

    int r = -pthread_create(&syncer->thread, NULL, run_thread, syncer);
    if (r < 0)
        return fail(err, r, "start the flushing thread");
    syncer->running = true;
    (void)sqlite3_wal_hook(syncer->writer, after_commit, syncer);
    return 0;
}

int syncer_start(sqlite3 *database, struct event_base *loop, struct syncer **ret_syncer, struct error *err)
{
    struct syncer *syncer = malloc(sizeof(*syncer));
    if (!syncer)
        return fail(err, -ENOMEM, "start the flushing thread");
    *syncer = (struct syncer){.writer = database,
                              .log = -1,
                              .wakeup = -1,
                              .lock = PTHREAD_MUTEX_INITIALIZER,
                              .changed = PTHREAD_COND_INITIALIZER};
    int r = set_up(syncer, loop, err);
    if (r < 0)
        syncer_stop(syncer);
    else
        *ret_syncer = syncer;
    return r;
}

void syncer_stop(struct syncer *syncer)
{
    if (!syncer)
        return;
    if (syncer->running) {
        (void)sqlite3_wal_hook(syncer->writer, NULL, NULL);
        (void)pthread_mutex_lock(&syncer->lock);
        syncer->stopping = true;
        (void)pthread_cond_signal(&syncer->changed);
        (void)pthread_mutex_unlock(&syncer->lock);
        (void)pthread_join(syncer->thread, NULL);
    }
    if (syncer->wakeup_event)
        event_free(syncer->wakeup_event);
    close_fd(&syncer->wakeup);
    close_fd(&syncer->log);
    (void)sqlite3_close(syncer->checkpointer);
    free(syncer);
}
