#include "store/events.h"

#include "base/clock.h"
#include "base/log.h"

int event_record(struct store *store, const char *type, const struct actor *actor, const char *sandbox,
                 json_t *detail, struct error *err)
{
    autofree_buffer struct buffer text = {0};
    append_json(&text, detail);
    json_decref(detail);
    if (text.failed)
        return fail(err, -ENOMEM, "record the event %s", type);
    return store_run(
        store, err, "INSERT INTO events (time_ms, type, key, uid, sandbox, detail) VALUES (?, ?, ?, ?, ?, ?)",
        SQL_VALUES(SQL_NUMBER(clock_wall_ms()), SQL_TEXT(type),
                   SQL_TEXT(actor && actor->key[0] ? actor->key : NULL),
                   {.is_number = actor && actor->has_uid, .number = actor ? actor->uid : 0},
                   SQL_TEXT(sandbox), SQL_TEXT(buffer_string(&text))));
}

void event_note(struct store *store, const char *type, const struct actor *actor, const char *sandbox,
                json_t *detail)
{
    struct error err;
    if (event_record(store, type, actor, sandbox, detail, &err) < 0)
        log_line("the event %s was not recorded: %s", type, err.message);
}

#define SELECT_EVENTS                                          \
    "SELECT seq, time_ms, type, key, uid, detail FROM events " \
    "WHERE sandbox = ? AND seq > ? AND time_ms BETWEEN ? AND ? "

int events_list(struct store *store, const char *sandbox, const struct event_range *range,
                json_t *(*describe)(const char *sandbox, const struct event_row *row), json_t **ret_events,
                struct error *err)
{
    autojson json_t *events = json_array();
    autoend sqlite3_stmt *query = NULL;
    int r =
        store_query(store, &query, err,
                    range->newest_first ? SELECT_EVENTS "ORDER BY seq DESC LIMIT ?"
                                        : SELECT_EVENTS "ORDER BY seq LIMIT ?",
                    SQL_VALUES(SQL_TEXT(sandbox), SQL_NUMBER(range->after_seq), SQL_NUMBER(range->from_ms),
                               SQL_NUMBER(range->until_ms), SQL_NUMBER(range->limit)));
    while (r >= 0 && (r = store_next_row(query, err)) > 0) {
        autojson json_t *detail = json_loads(column_text(query, 5), 0, NULL);
        struct event_row row = {
            .seq = sqlite3_column_int64(query, 0),
            .time_ms = sqlite3_column_int64(query, 1),
            .type = column_text(query, 2),
            .actor = {.has_uid = sqlite3_column_type(query, 4) != SQLITE_NULL,
                      .uid = (uid_t)sqlite3_column_int64(query, 4)},
            .detail = detail,
        };
        copy_string(row.actor.key, sizeof(row.actor.key), column_text(query, 3));
        if (!detail || json_array_append_new(events, describe(sandbox, &row)) < 0)
            return fail(err, -EIO, "read event %lld", (long long)row.seq);
    }
    if (r == 0)
        *ret_events = move_pointer(events);
    return r;
}
