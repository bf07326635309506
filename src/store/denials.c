#include "store/denials.h"

#include "base/text.h"

const char *denial_message(const json_t *denial)
{
    return json_string_member(json_object_get(denial, "reason"), "message");
}

/* Denials come newest first, and an object keeps the order of insertion, so a repeat moves to the end. */
static bool gather(json_t *by_message, json_t *hosts_dialled, json_t *denial)
{
    const char *kind = json_string_member(denial, "kind");
    const char *host = json_string_member(denial, "host");
    const char *message = denial_message(denial);
    if (!kind || !host || !message)
        return true;
    bool lookup = string_equal(kind, "dns");
    if (lookup && json_object_get(hosts_dialled, host))
        return true;
    (void)json_object_del(by_message, message);
    return (lookup || json_object_set_new(hosts_dialled, host, json_true()) == 0) &&
           json_object_set(by_message, message, denial) == 0;
}

int denials_list(struct store *store, const char *sandbox, struct denial_range range, json_t **ret_denials,
                 struct error *err)
{
    autojson json_t *by_message = json_object();
    autojson json_t *hosts_dialled = json_object();
    autojson json_t *denials = json_array();
    autoend sqlite3_stmt *query = NULL;
    int r = store_query(store, &query, err,
                        "SELECT detail FROM events INDEXED BY denials_by_sandbox "
                        "WHERE type = 'egress.denied' AND sandbox = ? AND seq > ? AND seq <= ? "
                        "ORDER BY seq DESC LIMIT ?",
                        SQL_VALUES(SQL_TEXT(sandbox), SQL_NUMBER(range.after_seq),
                                   SQL_NUMBER(range.until_seq), SQL_NUMBER(DENIALS_SEARCHED_MAX)));
    while (r >= 0 && !(range.latest && json_object_size(by_message) == DENIALS_SHOWN_MAX) &&
           (r = store_next_row(query, err)) > 0) {
        autojson json_t *denial = json_loads(column_text(query, 0), 0, NULL);
        if (!denial || !gather(by_message, hosts_dialled, denial))
            return fail(err, -EIO, "read the denials of sandbox %s", sandbox);
    }
    if (r < 0)
        return r;

    size_t left = json_object_size(by_message);
    const char *message;
    json_t *denial;
    json_object_foreach (by_message, message, denial)
        if (left-- <= DENIALS_SHOWN_MAX && json_array_insert(denials, 0, denial) < 0)
            return fail(err, -ENOMEM, "list the denials");
    *ret_denials = move_pointer(denials);
    return *ret_denials ? 0 : fail(err, -ENOMEM, "list the denials");
}
