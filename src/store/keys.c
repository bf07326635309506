#include "store/keys.h"

#include "base/clock.h"

const char *const ROLE_NAMES[ROLE_COUNT] = {"agent", "viewer", "admin"};

int role_parse(const char *name, enum role *ret_role, struct error *err)
{
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        if (string_equal(name, ROLE_NAMES[role])) {
            *ret_role = role;
            return 0;
        }
    }
    return refuse(err, -EINVAL, "'%s' is not a role; use agent, viewer or admin", name);
}

static int find(struct store *store, const char *sql, const char *value, struct key *ret_key,
                struct error *err)
{
    autoend sqlite3_stmt *query = NULL;
    int r = store_query(store, &query, err, sql, SQL_VALUES(SQL_TEXT(value)));
    if (r < 0 || (r = store_next_row(query, err)) < 0)
        return r;
    if (r == 0)
        return refuse(err, -ENOENT, "there is no such key");
    copy_string(ret_key->name, sizeof(ret_key->name), column_text(query, 0));
    copy_string(ret_key->policy, sizeof(ret_key->policy), column_text(query, 1));
    return role_parse(column_text(query, 2), &ret_key->role, err);
}

int key_find(struct store *store, const char *name, struct key *ret_key, struct error *err)
{
    return find(store, "SELECT name, policy, role FROM keys WHERE name = ?", name, ret_key, err);
}

int key_find_by_token(struct store *store, const char *token_digest, struct key *ret_key, struct error *err)
{
    return find(store, "SELECT name, policy, role FROM keys JOIN tokens ON key = name WHERE digest = ?",
                token_digest, ret_key, err);
}

int key_insert(struct store *store, const struct key *key, struct error *err)
{
    return store_run(store, err, "INSERT INTO keys VALUES (?, ?, ?, ?)",
                     SQL_VALUES(SQL_TEXT(key->name), SQL_TEXT(ROLE_NAMES[key->role]), SQL_TEXT(key->policy),
                                SQL_NUMBER(clock_wall_ms())));
}

int key_delete(struct store *store, const char *name, struct error *err)
{
    int r = store_run(store, err, "DELETE FROM keys WHERE name = ?", SQL_VALUES(SQL_TEXT(name)));
    return r < 0 ? r
                 : store_run(store, err, "REPLACE INTO revoked_keys (name) VALUES (?)",
                             SQL_VALUES(SQL_TEXT(name)));
}

int revoked_key_find(struct store *store, const char *name, struct revoked_key *ret_key, struct error *err)
{
    autoend sqlite3_stmt *query = NULL;
    int r =
        store_query(store, &query, err,
                    "SELECT seq, name FROM revoked_keys WHERE ?1 IS NULL OR name = ?1 ORDER BY seq LIMIT 1",
                    SQL_VALUES(SQL_TEXT(name)));
    if (r < 0 || (r = store_next_row(query, err)) <= 0)
        return r;
    ret_key->seq = sqlite3_column_int64(query, 0);
    copy_string(ret_key->name, sizeof(ret_key->name), column_text(query, 1));
    return 1;
}

int revoked_key_settle(struct store *store, int64_t seq, struct error *err)
{
    return store_run(store, err, "DELETE FROM revoked_keys WHERE seq = ?", SQL_VALUES(SQL_NUMBER(seq)));
}

int key_add_token(struct store *store, const char *name, const char *token_digest, struct error *err)
{
    return store_run(store, err, "INSERT INTO tokens VALUES (?, ?, ?)",
                     SQL_VALUES(SQL_TEXT(token_digest), SQL_TEXT(name), SQL_NUMBER(clock_wall_ms())));
}

int key_delete_tokens(struct store *store, const char *name, struct error *err)
{
    return store_run(store, err, "DELETE FROM tokens WHERE key = ?", SQL_VALUES(SQL_TEXT(name)));
}

int keys_list(struct store *store, json_t **ret_keys, struct error *err)
{
    autojson json_t *keys = json_array();
    autoend sqlite3_stmt *query = NULL;
    int r = store_query(store, &query, err,
                        "SELECT name, role, policy, keys.created_ms, count(digest) FROM keys "
                        "LEFT JOIN tokens ON key = name GROUP BY name ORDER BY name",
                        NULL, 0);
    while (r >= 0 && (r = store_next_row(query, err)) > 0) {
        json_t *key = json_pack("{ss ss ss ss sI}", "name", column_text(query, 0), "role",
                                column_text(query, 1), "policy", column_text(query, 2), "created_at",
                                timestamp_format(sqlite3_column_int64(query, 3)).text, "tokens",
                                (json_int_t)sqlite3_column_int64(query, 4));
        if (json_array_append_new(keys, key) < 0)
            return fail(err, -ENOMEM, "list the keys");
    }
    if (r == 0)
        *ret_keys = move_pointer(keys);
    return r;
}

int token_seed_read(struct store *store, char ret_seed[DIGEST_SIZE], struct error *err)
{
    autoend sqlite3_stmt *query = NULL;
    int r = store_query(store, &query, err, "SELECT token_seed FROM installation", NULL, 0);
    if (r < 0 || (r = store_next_row(query, err)) < 0)
        return r;
    if (r == 0 || !is_digest(column_text(query, 0)))
        return refuse(err, -EIO, "the database has lost its token seed");
    copy_string(ret_seed, DIGEST_SIZE, column_text(query, 0));
    return 0;
}
