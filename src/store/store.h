/* The server's SQLite database. A commit survives the server's death at once, and the host's within 100 ms.
 */
#pragma once

#include <sqlite3.h>

#include "base/error.h"
#include "store/syncer.h"

struct store;

must_check int store_open(const char *path, struct event_base *loop, struct store **ret_store,
                          struct error *err);
void store_close(struct store *store);

struct syncer *store_syncer(struct store *store);

/* A statement's parameter. NULL text is SQL's NULL. */
struct sql_value {
    bool is_number;
    int64_t number;
    const char *text;
};

#define SQL_TEXT(value) \
    {                   \
        .text = (value) \
    }
#define SQL_NUMBER(value)                             \
    {                                                 \
        .is_number = true, .number = (int64_t)(value) \
    }
#define SQL_VALUES(...) \
    (const struct sql_value[]){__VA_ARGS__}, COUNT_OF(((const struct sql_value[]){__VA_ARGS__}))

/* `sql` must be a literal: statements are cached by its address. Text must outlast the query. */
must_check int store_query(struct store *store, sqlite3_stmt **ret_query, struct error *err, const char *sql,
                           const struct sql_value *values, size_t count);

/* Returns 1 for a row, or 0 after the last. */
must_check int store_next_row(sqlite3_stmt *query, struct error *err);

/* Never NULL. */
const char *column_text(sqlite3_stmt *query, int column);

void store_end_query(sqlite3_stmt **query);
#define autoend __attribute__((cleanup(store_end_query)))

must_check int store_run(struct store *store, struct error *err, const char *sql,
                         const struct sql_value *values, size_t count);

/* Of the row that was inserted last. */
int64_t store_last_row(const struct store *store);

must_check int store_begin(struct store *store, struct error *err);

/* Commits if `outcome` is not negative, and otherwise rolls back and returns it. */
must_check int store_finish(struct store *store, int outcome, struct error *err);

/* Brings the schema up to date. Refuses one from a later version of berm. */
must_check int schema_migrate(sqlite3 *database, struct error *err);
