#include "store/store.h"

#include <assert.h>

enum {
    STATEMENTS_MAX = 64,
    BUSY_WAIT_MS = 2000,
};

struct store {
    sqlite3 *database;
    struct syncer *syncer;
    struct {
        const char *sql;
        sqlite3_stmt *prepared;
    } statements[STATEMENTS_MAX];
};

static int database_failure(sqlite3 *database, struct error *err)
{
    int code = sqlite3_errcode(database);
    return refuse(err,
                  code == SQLITE_FULL         ? -EDQUOT
                  : code == SQLITE_CONSTRAINT ? -EEXIST
                                              : -EIO,
                  "berm's database failed: %s", sqlite3_errmsg(database));
}

static int open_database(struct store *store, const char *path, struct event_base *loop, struct error *err)
{
    if (sqlite3_open_v2(path, &store->database,
                        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX, NULL) ||
        sqlite3_busy_timeout(store->database, BUSY_WAIT_MS) ||
        sqlite3_exec(store->database, "PRAGMA journal_mode = WAL; PRAGMA foreign_keys = ON", NULL, NULL,
                     NULL))
        return database_failure(store->database, err);
    int r = schema_migrate(store->database, err);
    if (r < 0)
        return r;
    /* From here on a commit only writes, and the syncer flushes. */
    if (sqlite3_exec(store->database, "PRAGMA synchronous = NORMAL", NULL, NULL, NULL))
        return database_failure(store->database, err);
    return syncer_start(store->database, loop, &store->syncer, err);
}

int store_open(const char *path, struct event_base *loop, struct store **ret_store, struct error *err)
{
    struct store *store = calloc(1, sizeof(*store));
    if (!store)
        return fail(err, -ENOMEM, "open %s", path);
    int r = open_database(store, path, loop, err);
    if (r < 0) {
        store_close(store);
        return fail_within(err, r, "open %s", path);
    }
    *ret_store = store;
    return 0;
}

void store_close(struct store *store)
{
    if (!store)
        return;
    syncer_stop(store->syncer);
    for (size_t i = 0; i < STATEMENTS_MAX; i++)
        (void)sqlite3_finalize(store->statements[i].prepared);
    (void)sqlite3_close(store->database);
    free(store);
}

struct syncer *store_syncer(struct store *store)
{
    return store->syncer;
}

int store_query(struct store *store, sqlite3_stmt **ret_query, struct error *err, const char *sql,
                const struct sql_value *values, size_t count)
{
    size_t slot = 0;
    while (store->statements[slot].sql && store->statements[slot].sql != sql) {
        slot++;
        assert(slot < STATEMENTS_MAX);
    }
    sqlite3_stmt **prepared = &store->statements[slot].prepared;
    if (!*prepared && sqlite3_prepare_v3(store->database, sql, -1, SQLITE_PREPARE_PERSISTENT, prepared, NULL))
        return database_failure(store->database, err);
    store->statements[slot].sql = sql;

    for (size_t i = 0; i < count; i++)
        if (values[i].is_number ? sqlite3_bind_int64(*prepared, (int)i + 1, values[i].number)
                                : sqlite3_bind_text(*prepared, (int)i + 1, values[i].text, -1, SQLITE_STATIC))
            return database_failure(store->database, err);
    *ret_query = *prepared;
    return 0;
}

int store_next_row(sqlite3_stmt *query, struct error *err)
{
    int code = sqlite3_step(query);
    return code == SQLITE_ROW ? 1 : code == SQLITE_DONE ? 0 : database_failure(sqlite3_db_handle(query), err);
}

const char *column_text(sqlite3_stmt *query, int column)
{
    const char *text = (const char *)sqlite3_column_text(query, column);
    return text ? text : "";
}

void store_end_query(sqlite3_stmt **query)
{
    if (!*query)
        return;
    (void)sqlite3_reset(*query);
    (void)sqlite3_clear_bindings(*query);
    *query = NULL;
}

int store_run(struct store *store, struct error *err, const char *sql, const struct sql_value *values,
              size_t count)
{
    autoend sqlite3_stmt *query = NULL;
    int r = store_query(store, &query, err, sql, values, count);
    if (r == 0)
        r = store_next_row(query, err);
    return r < 0 ? r : 0;
}

int64_t store_last_row(const struct store *store)
{
    return sqlite3_last_insert_rowid(store->database);
}

int store_begin(struct store *store, struct error *err)
{
    return store_run(store, err, "BEGIN IMMEDIATE", NULL, 0);
}

int store_finish(struct store *store, int outcome, struct error *err)
{
    if (outcome >= 0)
        outcome = store_run(store, err, "COMMIT", NULL, 0);
    /* Some failures roll back by themselves. A transaction that cannot be ended would swallow later commits.
     */
    struct error ignored;
    if (!sqlite3_get_autocommit(store->database) && store_run(store, &ignored, "ROLLBACK", NULL, 0) < 0)
        abort();
    return outcome;
}
