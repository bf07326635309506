#include "base/text.h"
#include "store/store.h"

/* A released step is never edited. The database's user_version counts the steps that it has had. */
static const char *const MIGRATIONS[] = {
    "CREATE TABLE installation (token_seed TEXT NOT NULL) STRICT;"
    "INSERT INTO installation VALUES (lower(hex(randomblob(32))));"

    "CREATE TABLE keys (name TEXT PRIMARY KEY, role TEXT NOT NULL, policy TEXT NOT NULL,"
    "  created_ms INTEGER NOT NULL) STRICT;"
    "CREATE TABLE tokens (digest TEXT PRIMARY KEY, key TEXT NOT NULL REFERENCES keys ON DELETE CASCADE,"
    "  created_ms INTEGER NOT NULL) STRICT;"

    "CREATE TABLE sandboxes (seq INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, state TEXT NOT NULL,"
    "  key TEXT NOT NULL, policy TEXT NOT NULL, image TEXT NOT NULL, image_digest TEXT NOT NULL,"
    "  tier TEXT NOT NULL, millicpus INTEGER NOT NULL, processes INTEGER NOT NULL,"
    "  memory_bytes INTEGER NOT NULL, disk_bytes INTEGER NOT NULL, lifetime_ms INTEGER NOT NULL,"
    "  narrowed INTEGER NOT NULL, attached INTEGER NOT NULL, metadata TEXT NOT NULL, created_ms INTEGER NOT "
    "NULL,"
    "  started_ms INTEGER NOT NULL, timeout_ms INTEGER NOT NULL, deadline_ms INTEGER NOT NULL,"
    "  ended_ms INTEGER NOT NULL, reason_code TEXT NOT NULL, reason_rule TEXT NOT NULL,"
    "  reason_limit TEXT NOT NULL, reason_message TEXT NOT NULL, request_digest TEXT NOT NULL,"
    "  idempotency_key TEXT) STRICT;"
    "CREATE INDEX sandboxes_alive ON sandboxes (seq) WHERE state != 'ended';"
    "CREATE INDEX sandboxes_by_idempotency_key ON sandboxes (key, idempotency_key)"
    "  WHERE idempotency_key IS NOT NULL;"

    "CREATE TABLE events (seq INTEGER PRIMARY KEY, time_ms INTEGER NOT NULL, type TEXT NOT NULL, key TEXT,"
    "  uid INTEGER, sandbox TEXT, detail TEXT NOT NULL) STRICT;"
    "CREATE INDEX events_by_sandbox ON events (sandbox) WHERE sandbox IS NOT NULL;",

    "ALTER TABLE sandboxes ADD COLUMN network TEXT;"
    "CREATE TABLE revoked_keys (seq INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT NOT NULL UNIQUE) STRICT;"
    "CREATE INDEX denials_by_sandbox ON events (sandbox) WHERE type = 'egress.denied';",
};

static int read_version(sqlite3 *database)
{
    sqlite3_stmt *query = NULL;
    int version = -1;
    if (sqlite3_prepare_v2(database, "PRAGMA user_version", -1, &query, NULL) == SQLITE_OK &&
        sqlite3_step(query) == SQLITE_ROW)
        version = sqlite3_column_int(query, 0);
    (void)sqlite3_finalize(query);
    return version;
}

int schema_migrate(sqlite3 *database, struct error *err)
{
    int version = read_version(database);
    if (version < 0)
        return refuse(err, -EIO, "read the schema's version: %s", sqlite3_errmsg(database));
    if ((size_t)version > COUNT_OF(MIGRATIONS))
        return refuse(err, -EPROTO, "a later version of berm wrote it (schema %d; this one knows up to %zu)",
                      version, COUNT_OF(MIGRATIONS));

    for (; (size_t)version < COUNT_OF(MIGRATIONS); version++) {
        autofree_buffer struct buffer script = {0};
        buffer_printf(&script, "BEGIN IMMEDIATE; %s PRAGMA user_version = %d; COMMIT", MIGRATIONS[version],
                      version + 1);
        if (script.failed || sqlite3_exec(database, buffer_string(&script), NULL, NULL, NULL))
            return refuse(err, -EIO, "migrate to schema %d: %s", version + 1, sqlite3_errmsg(database));
    }
    return 0;
}
