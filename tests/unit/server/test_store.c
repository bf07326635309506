#include "store/denials.h"
#include "store/events.h"
#include "store/keys.h"
#include "store/sandboxes.h"

#include "../base/support.h"

static struct scratch scratch;
static char path[PATH_MAX];
static struct event_base *loop;
static struct store *store;
static struct error err;

static int reopen(void)
{
    store_close(move_pointer(store));
    return store_open(path, loop, &store, &err);
}

static int start(void **state)
{
    scratch_create(&scratch);
    require(format_string(path, sizeof(path), "%s/berm.db", scratch.path));
    loop = event_base_new();
    return reopen();
}

static int stop(void **state)
{
    store_close(move_pointer(store));
    event_base_free(loop);
    scratch_remove(&scratch);
    return 0;
}

#define store_test(function) cmocka_unit_test_setup_teardown(function, start, stop)

/* Through a connection of its own. Returns the first number that the statement yields. */
static int run_aside(const char *sql)
{
    sqlite3 *database;
    sqlite3_stmt *query;
    assert_int_equal(sqlite3_open(path, &database), SQLITE_OK);
    assert_int_equal(sqlite3_prepare_v2(database, sql, -1, &query, NULL), SQLITE_OK);
    int number = sqlite3_step(query) == SQLITE_ROW ? sqlite3_column_int(query, 0) : 0;
    assert_int_equal(sqlite3_finalize(query), SQLITE_OK);
    assert_int_equal(sqlite3_close(database), SQLITE_OK);
    return number;
}

static void start_from_no_file(void)
{
    store_close(move_pointer(store));
    assert_int_equal(unlink(path), 0);
}

static void test_each_database_keeps_a_seed_of_its_own(void **state)
{
    char seed[DIGEST_SIZE], again[DIGEST_SIZE];
    assert_int_equal(token_seed_read(store, seed, &err), 0);
    assert_false(reopen() || token_seed_read(store, again, &err));
    assert_string_equal(again, seed);
    start_from_no_file();
    assert_false(reopen() || token_seed_read(store, again, &err));
    assert_string_not_equal(again, seed);

    run_aside("UPDATE installation SET token_seed = ''");
    assert_int_equal(token_seed_read(store, again, &err), -EIO);
}

static void test_a_later_schema_is_refused_and_left_alone(void **state)
{
    int later = run_aside("PRAGMA user_version") + 1;
    char sql[64];
    format_string(sql, sizeof(sql), "PRAGMA user_version = %d", later);
    run_aside(sql);
    assert_int_equal(reopen(), -EPROTO);
    assert_contains(err.message, "a later version of berm wrote it");
    assert_int_equal(run_aside("PRAGMA user_version"), later);
}

/* Its tables and columns, with a sandbox and a key in them. */
static const char FIRST_SCHEMA[] =
    "CREATE TABLE installation (token_seed TEXT NOT NULL) STRICT;"
    "CREATE TABLE keys (name TEXT PRIMARY KEY, role TEXT, policy TEXT, created_ms INTEGER) STRICT;"
    "CREATE TABLE tokens (digest TEXT PRIMARY KEY, key TEXT REFERENCES keys ON DELETE CASCADE, created_ms "
    "INTEGER);"
    "CREATE TABLE sandboxes (seq INTEGER PRIMARY KEY, id TEXT, state TEXT, key TEXT, policy TEXT, image TEXT,"
    "  image_digest TEXT, tier TEXT, millicpus INTEGER, processes INTEGER, memory_bytes INTEGER,"
    "  disk_bytes INTEGER, lifetime_ms INTEGER, narrowed INTEGER, attached INTEGER, metadata TEXT,"
    "  created_ms INTEGER, started_ms INTEGER, timeout_ms INTEGER, deadline_ms INTEGER, ended_ms INTEGER,"
    "  reason_code TEXT, reason_rule TEXT, reason_limit TEXT, reason_message TEXT, request_digest TEXT,"
    "  idempotency_key TEXT) STRICT;"
    "CREATE TABLE events (seq INTEGER PRIMARY KEY, time_ms INTEGER, type TEXT, key TEXT, uid INTEGER,"
    "  sandbox TEXT, detail TEXT) STRICT;"
    "INSERT INTO keys VALUES ('bot', 'agent', 'ci', 1);"
    "INSERT INTO sandboxes VALUES (1, 'id', 'running', 'bot', 'ci', 'base', '', 'container', 1, 2, 3, 4, 5, "
    "0, 0,"
    "  '{}', 6, 7, 8, 9, 0, '', '', '', '', '', NULL);"
    "PRAGMA user_version = 1";

static void test_the_first_schema_is_brought_up_to_date(void **state)
{
    start_from_no_file();
    sqlite3 *database;
    assert_false(sqlite3_open(path, &database) || sqlite3_exec(database, FIRST_SCHEMA, NULL, NULL, NULL) ||
                 sqlite3_close(database));
    assert_int_equal(reopen(), 0);
    autofree_record struct sandbox_record record = {0}, narrowed = {0}, ended = {0};
    assert_int_equal(sandbox_record_find(store, "id", &record, &err), 1);
    assert_true(record.created_ms == 6 && record.deadline_ms == 9 && !record.network);

    autojson json_t *network = json_pack("{s[s]}", "denyOut", "0.0.0.0/0");
    assert_false(sandbox_record_set_network(store, &record, network, &err) ||
                 sandbox_record_update(store, &record, &err) || reopen());
    assert_int_equal(sandbox_record_find(store, "id", &narrowed, &err), 1);
    assert_true(json_equal(narrowed.network, network));
    /* Rules that cannot be read must not pass for none. */
    run_aside("UPDATE sandboxes SET network = '{'");
    assert_int_equal(sandbox_record_find(store, "id", &ended, &err), -EIO);
    record.state = SANDBOX_ENDED;
    assert_int_equal(sandbox_record_update(store, &record, &err), 0);
    assert_true(sandbox_record_find(store, "id", &ended, &err) == 1 && !ended.network);

    struct revoked_key revoked;
    assert_false(key_delete(store, "bot", &err) || reopen() ||
                 revoked_key_find(store, "other", &revoked, &err));
    assert_int_equal(revoked_key_find(store, NULL, &revoked, &err), 1);
    assert_string_equal(revoked.name, "bot");
    assert_false(revoked_key_settle(store, revoked.seq, &err) ||
                 revoked_key_find(store, "bot", &revoked, &err));
}

static void deny(const char *sandbox, const char *kind, char host)
{
    assert_int_equal(event_record(store, "egress.denied", NULL, sandbox,
                                  json_pack("{ss so s{so}}", "kind", kind, "host", json_sprintf("%c", host),
                                            "reason", "message", json_sprintf("%.1s%c ", kind, host)),
                                  &err),
                     0);
}

static void assert_denials(struct denial_range range, const char *expected)
{
    autojson json_t *denials = NULL;
    autofree_buffer struct buffer messages = {0};
    assert_int_equal(denials_list(store, "id", range, &denials, &err), 0);
    for (size_t i = 0; i < json_array_size(denials); i++)
        buffer_append_string(&messages, denial_message(json_array_get(denials, i)));
    assert_string_equal(buffer_string(&messages), expected);
}

static void test_denials_are_distinct_ordered_and_bounded(void **state)
{
    deny("id", "dns", 'A');
    deny("id", "connection", 'A');
    deny("id", "dns", 'B');
    deny("other", "connection", 'B');
    deny("id", "connection", 'A');
    assert_denials((struct denial_range){.until_seq = INT64_MAX}, "cA dB ");
    assert_denials((struct denial_range){.until_seq = 1}, "dA ");
    assert_denials((struct denial_range){.after_seq = 2, .until_seq = INT64_MAX}, "dB cA ");

    for (char host = 'a'; host <= 'z'; host++)
        deny("id", "request", host);
    assert_denials((struct denial_range){.until_seq = INT64_MAX},
                   "cA dB ra rb rc rd re rf rg rh ri rj rk rl rm rn ro rp rq rr ");
    assert_denials((struct denial_range){.until_seq = INT64_MAX, .latest = true},
                   "rg rh ri rj rk rl rm rn ro rp rq rr rs rt ru rv rw rx ry rz ");
}

static void test_a_failed_migration_leaves_nothing_behind(void **state)
{
    start_from_no_file();
    run_aside("CREATE TABLE events (in_the_way)");
    assert_int_equal(reopen(), -EIO);
    assert_int_equal(run_aside("PRAGMA user_version"), 0);
    assert_int_equal(run_aside("SELECT count(*) FROM sqlite_schema"), 1);
    run_aside("DROP TABLE events");
    assert_int_equal(reopen(), 0);
}

static void test_a_file_that_is_no_database_is_refused(void **state)
{
    start_from_no_file();
    scratch_write(&scratch, "berm.db", "this is not a database, and is not to be replaced by one");
    assert_int_equal(reopen(), -EIO);
    assert_contains(err.message, path);
}

static void test_tokens_end_with_their_key(void **state)
{
    const struct key bot = {"bot", "ci", ROLE_VIEWER}, other = {"other", "ci", ROLE_ADMIN};
    struct key found;
    assert_false(key_insert(store, &bot, &err) || key_insert(store, &other, &err));
    assert_int_equal(key_insert(store, &bot, &err), -EEXIST);
    assert_false(key_add_token(store, "bot", "1", &err) || key_add_token(store, "other", "2", &err));
    assert_true(key_add_token(store, "nobody", "3", &err) < 0);
    assert_int_equal(key_find_by_token(store, "1", &found, &err), 0);
    assert_true(string_equal(found.name, "bot") && string_equal(found.policy, "ci") &&
                found.role == ROLE_VIEWER);
    assert_int_equal(key_find_by_token(store, "' OR ''='", &found, &err), -ENOENT);

    /* A new key of the same name must not revive them. */
    assert_false(reopen() || key_delete(store, "bot", &err) || key_insert(store, &bot, &err));
    assert_int_equal(key_find_by_token(store, "1", &found, &err), -ENOENT);
    assert_false(key_add_token(store, "bot", "4", &err) || key_delete_tokens(store, "bot", &err));
    assert_int_equal(key_find_by_token(store, "4", &found, &err), -ENOENT);
    assert_int_equal(key_find_by_token(store, "2", &found, &err), 0);

    run_aside("UPDATE keys SET role = 'owner'");
    assert_true(key_find_by_token(store, "2", &found, &err) < 0);
}

static void test_a_transaction_is_all_or_nothing(void **state)
{
    const struct key bot = {"bot", "ci", ROLE_AGENT};
    assert_false(store_begin(store, &err) || key_insert(store, &bot, &err));
    assert_int_equal(store_finish(store, key_insert(store, &bot, &err), &err), -EEXIST);
    assert_int_equal(run_aside("SELECT count(*) FROM keys"), 0);
    assert_false(store_begin(store, &err) || store_finish(store, key_insert(store, &bot, &err), &err));
    assert_int_equal(run_aside("SELECT count(*) FROM keys"), 1);
}

static void test_a_full_disk_is_told_apart_and_survived(void **state)
{
    assert_false(store_run(store, &err, "PRAGMA max_page_count = 1", NULL, 0) || store_begin(store, &err));
    int r =
        event_record(store, "large", NULL, NULL, json_pack("{so}", "a", json_sprintf("%99999s", "")), &err);
    assert_int_equal(store_finish(store, r, &err), -EDQUOT);
    assert_int_equal(event_record(store, "small", NULL, NULL, json_object(), &err), 0);
    assert_int_equal(run_aside("SELECT count(*) FROM events"), 1);
}

static void test_every_field_of_a_record_survives_a_restart(void **state)
{
    autofree_record struct sandbox_record record = {.id = "id",
                                                    .key = "key",
                                                    .policy = "policy",
                                                    .image = "image",
                                                    .image_digest = "digest",
                                                    .tier = ISOLATION_MICROVM,
                                                    .limits = {1, 2, 3ULL << 40, 4ULL << 40, 5ULL << 32},
                                                    .narrowed = NARROWED_MEMORY,
                                                    .attached = true,
                                                    .metadata = json_pack("{ss}", "a'", "\xc3\xa9\""),
                                                    .created_ms = 6,
                                                    .request_digest = "request"};
    assert_int_equal(sandbox_record_insert(store, &record, NULL, &err), 0);
    record.state = SANDBOX_ENDED;
    record.started_ms = 7;
    record.timeout_ms = 8;
    record.deadline_ms = 9;
    record.ended_ms = 10;
    record.reason = (struct reason){"code", "rule", "limit", "message \xff"};
    assert_false(sandbox_record_update(store, &record, &err) || reopen());

    autofree_record struct sandbox_record found = {0};
    assert_int_equal(sandbox_record_find(store, "other", &found, &err), 0);
    assert_int_equal(sandbox_record_find(store, "id", &found, &err), 1);
#define SAME(field) (memcmp(&found.field, &record.field, sizeof(found.field)) == 0)
    assert_true(SAME(seq) && SAME(id) && SAME(state) && SAME(key) && SAME(policy) && SAME(image));
    assert_true(SAME(image_digest) && SAME(tier) && SAME(limits) && SAME(narrowed) && SAME(attached));
    assert_true(SAME(created_ms) && SAME(started_ms) && SAME(timeout_ms) && SAME(deadline_ms) &&
                SAME(ended_ms));
    assert_true(SAME(reason) && SAME(request_digest) && json_equal(found.metadata, record.metadata));

    run_aside("UPDATE sandboxes SET state = 'paused'");
    assert_int_equal(sandbox_record_find(store, "id", &found, &err), -EIO);
}

static void assert_listing(const char *key, bool ended_too, const char *ids)
{
    autofree_buffer struct buffer listed = {0};
    for (struct sandbox_record record = {.seq = INT64_MAX};
         sandbox_record_before(store, record.seq, key, ended_too, &record, &err) == 1;
         sandbox_record_free(&record))
        buffer_append_string(&listed, record.id);
    assert_string_equal(buffer_string(&listed), ids);
}

static void test_records_are_found_only_under_their_own_key(void **state)
{
    autojson json_t *none = json_object();
    struct sandbox_record records[] = {{.id = "1", .key = "a", .metadata = none, .state = SANDBOX_ENDED},
                                       {.id = "2", .key = "a", .metadata = none, .state = SANDBOX_ENDING},
                                       {.id = "3", .key = "b", .metadata = none}};
    for (size_t i = 0; i < COUNT_OF(records); i++)
        assert_int_equal(sandbox_record_insert(store, &records[i], "retry", &err), 0);
    assert_int_equal(sandbox_record_insert(store, &records[0], NULL, &err), -EEXIST);
    assert_listing(NULL, true, "321");
    assert_listing(NULL, false, "32");
    assert_listing("a", true, "21");
    assert_listing("a", false, "2");

    autofree_record struct sandbox_record found = {0};
    assert_int_equal(sandbox_record_find_request(store, "c", "retry", &found, &err), 0);
    assert_int_equal(sandbox_record_find_request(store, "a", "other", &found, &err), 0);
    assert_int_equal(sandbox_record_find_request(store, "a", "retry", &found, &err), 1);
    assert_string_equal(found.id, "2");
}

static json_t *describe(const char *sandbox, const struct event_row *row)
{
    return json_sprintf("%s %s %d %zu", row->type, row->actor.key,
                        row->actor.has_uid ? (int)row->actor.uid : -1, json_object_size(row->detail));
}

static void assert_events(struct event_range range, const char *expected)
{
    autojson json_t *events = NULL;
    autofree_buffer struct buffer text = {0};
    assert_int_equal(events_list(store, "one", &range, describe, &events, &err), 0);
    append_json(&text, events);
    assert_string_equal(buffer_string(&text), expected);
}

static void test_events_keep_their_order_actor_and_sandbox(void **state)
{
    event_note(store, "a", &(struct actor){.key = "bot"}, "one", json_pack("{si}", "n", 1));
    event_note(store, "elsewhere", NULL, "two", json_object());
    event_note(store, "b", &(struct actor){.key = "local", .has_uid = true}, "one", json_object());
    event_note(store, "nowhere", NULL, NULL, json_object());
    event_note(store, "c", NULL, "one", json_object());
    assert_int_equal(event_record(store, "lost", NULL, "one", NULL, &err), -ENOMEM);
    run_aside("UPDATE events SET time_ms = seq * 10");

    assert_events((struct event_range){0, 0, INT64_MAX, 9, false},
                  "[\"a bot -1 1\",\"b local 0 0\",\"c  -1 0\"]");
    assert_events((struct event_range){1, 0, INT64_MAX, 1, false}, "[\"b local 0 0\"]");
    assert_events((struct event_range){0, 0, INT64_MAX, 1, true}, "[\"c  -1 0\"]");
    assert_events((struct event_range){0, 30, 30, 9, false}, "[\"b local 0 0\"]");
}

static void on_synced(void *owner, int outcome)
{
    assert_int_equal(outcome, 0);
    ++*(int *)owner;
}

static void test_a_wait_for_the_disk_ends_unless_it_is_cancelled(void **state)
{
    int woken = 0, cancelled_woken = 0;
    for (int round = 1; round <= 3; round++) {
        struct sync_waiter waiter = {0}, cancelled = {0};
        if (round > 1)
            event_note(store, "change", NULL, NULL, json_object());
        syncer_wait(store_syncer(store), &cancelled, on_synced, &cancelled_woken);
        syncer_wait(store_syncer(store), &waiter, on_synced, &woken);
        sync_waiter_cancel(&cancelled);
        while (woken < round)
            assert_int_equal(event_base_loop(loop, EVLOOP_ONCE), 0);
    }
    assert_true(woken == 3 && cancelled_woken == 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        store_test(test_each_database_keeps_a_seed_of_its_own),
        store_test(test_a_later_schema_is_refused_and_left_alone),
        store_test(test_the_first_schema_is_brought_up_to_date),
        store_test(test_denials_are_distinct_ordered_and_bounded),
        store_test(test_a_failed_migration_leaves_nothing_behind),
        store_test(test_a_file_that_is_no_database_is_refused),
        store_test(test_tokens_end_with_their_key),
        store_test(test_a_transaction_is_all_or_nothing),
        store_test(test_a_full_disk_is_told_apart_and_survived),
        store_test(test_every_field_of_a_record_survives_a_restart),
        store_test(test_records_are_found_only_under_their_own_key),
        store_test(test_events_keep_their_order_actor_and_sandbox),
        store_test(test_a_wait_for_the_disk_ends_unless_it_is_cancelled),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
