#include "store/sandboxes.h"

const char *const SANDBOX_STATE_NAMES[SANDBOX_STATE_COUNT] = {"starting", "running", "ending", "ended"};

#define COLUMNS                                                                                    \
    "id, key, policy, image, image_digest, tier, millicpus, processes, memory_bytes, disk_bytes, " \
    "lifetime_ms, "                                                                                \
    "narrowed, attached, metadata, network, created_ms, request_digest, " CHANGING_COLUMNS
#define CHANGING_COLUMNS                                                                             \
    "state, started_ms, timeout_ms, deadline_ms, ended_ms, reason_code, reason_rule, reason_limit, " \
    "reason_message"
#define CHANGING_VALUES(record)                                                                              \
    SQL_TEXT(SANDBOX_STATE_NAMES[(record)->state]), SQL_NUMBER((record)->started_ms),                        \
        SQL_NUMBER((record)->timeout_ms), SQL_NUMBER((record)->deadline_ms), SQL_NUMBER((record)->ended_ms), \
        SQL_TEXT((record)->reason.code), SQL_TEXT((record)->reason.rule), SQL_TEXT((record)->reason.limit),  \
        SQL_TEXT((record)->reason.message)
#define SELECT_RECORDS "SELECT seq, " COLUMNS " FROM sandboxes WHERE "

void sandbox_record_free(struct sandbox_record *record)
{
    json_decref(move_pointer(record->metadata));
    json_decref(move_pointer(record->network));
}

int sandbox_record_insert(struct store *store, struct sandbox_record *record, const char *idempotency_key,
                          struct error *err)
{
    autofree_buffer struct buffer metadata = {0};
    append_json(&metadata, record->metadata);
    autofree_buffer struct buffer network = {0};
    if (record->network)
        append_json(&network, record->network);
    if (metadata.failed || network.failed)
        return fail(err, -ENOMEM, "store the sandbox's metadata");

    const struct limits *limits = &record->limits;
    autoend sqlite3_stmt *query = NULL;
    int r = store_query(
        store, &query, err,
        "INSERT INTO sandboxes (" COLUMNS
        ", idempotency_key) VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)",
        SQL_VALUES(
            SQL_TEXT(record->id), SQL_TEXT(record->key), SQL_TEXT(record->policy), SQL_TEXT(record->image),
            SQL_TEXT(record->image_digest), SQL_TEXT(isolation_name(record->tier)),
            SQL_NUMBER(limits->millicpus), SQL_NUMBER(limits->processes), SQL_NUMBER(limits->memory_bytes),
            SQL_NUMBER(limits->disk_bytes), SQL_NUMBER(limits->lifetime_ms), SQL_NUMBER(record->narrowed),
            SQL_NUMBER(record->attached), SQL_TEXT(buffer_string(&metadata)),
            SQL_TEXT(record->network ? buffer_string(&network) : NULL), SQL_NUMBER(record->created_ms),
            SQL_TEXT(record->request_digest), CHANGING_VALUES(record), SQL_TEXT(idempotency_key)));
    if (r < 0 || (r = store_next_row(query, err)) < 0)
        return r;
    record->seq = store_last_row(store);
    return 0;
}

int sandbox_record_update(struct store *store, const struct sandbox_record *record, struct error *err)
{
    return store_run(store, err,
                     "UPDATE sandboxes SET (" CHANGING_COLUMNS ") = (?,?,?,?,?,?,?,?,?), "
                     "network = iif(?1 = 'ended', NULL, network) WHERE seq = ?",
                     SQL_VALUES(CHANGING_VALUES(record), SQL_NUMBER(record->seq)));
}

int sandbox_record_set_network(struct store *store, const struct sandbox_record *record,
                               const json_t *network, struct error *err)
{
    autofree_buffer struct buffer text = {0};
    append_json(&text, network);
    if (text.failed)
        return fail(err, -ENOMEM, "store the sandbox's network rules");
    return store_run(store, err, "UPDATE sandboxes SET network = ? WHERE seq = ?",
                     SQL_VALUES(SQL_TEXT(buffer_string(&text)), SQL_NUMBER(record->seq)));
}

/* In the order of SELECT_RECORDS. */
static int read_record(sqlite3_stmt *query, struct sandbox_record *ret_record, struct error *err)
{
    int column = 0;
#define NEXT_NUMBER() sqlite3_column_int64(query, column++)
#define NEXT_TEXT() column_text(query, column++)
#define COPY_NEXT_TEXT(field) copy_string(field, sizeof(field), NEXT_TEXT())
    autofree_record struct sandbox_record record = {.seq = NEXT_NUMBER()};
    COPY_NEXT_TEXT(record.id);
    COPY_NEXT_TEXT(record.key);
    COPY_NEXT_TEXT(record.policy);
    COPY_NEXT_TEXT(record.image);
    COPY_NEXT_TEXT(record.image_digest);
    const char *tier = NEXT_TEXT();
    record.limits.millicpus = (uint32_t)NEXT_NUMBER();
    record.limits.processes = (uint32_t)NEXT_NUMBER();
    record.limits.memory_bytes = (uint64_t)NEXT_NUMBER();
    record.limits.disk_bytes = (uint64_t)NEXT_NUMBER();
    record.limits.lifetime_ms = (uint64_t)NEXT_NUMBER();
    record.narrowed = (uint32_t)NEXT_NUMBER();
    record.attached = NEXT_NUMBER();
    record.metadata = json_loads(NEXT_TEXT(), 0, NULL);
    const char *network = NEXT_TEXT();
    record.network = *network ? json_loads(network, 0, NULL) : NULL;
    record.created_ms = NEXT_NUMBER();
    COPY_NEXT_TEXT(record.request_digest);
    const char *state = NEXT_TEXT();
    record.started_ms = NEXT_NUMBER();
    record.timeout_ms = NEXT_NUMBER();
    record.deadline_ms = NEXT_NUMBER();
    record.ended_ms = NEXT_NUMBER();
    COPY_NEXT_TEXT(record.reason.code);
    COPY_NEXT_TEXT(record.reason.rule);
    COPY_NEXT_TEXT(record.reason.limit);
    COPY_NEXT_TEXT(record.reason.message);

    while (record.state < SANDBOX_STATE_COUNT && !string_equal(SANDBOX_STATE_NAMES[record.state], state))
        record.state++;
    if (record.state == SANDBOX_STATE_COUNT || isolation_parse(tier, &record.tier) < 0 || !record.metadata ||
        (*network && !record.network))
        return refuse(err, -EIO, "the record of sandbox %s is damaged", record.id);
    *ret_record = record;
    record.metadata = record.network = NULL;
    return 1;
}

static int find_one(struct store *store, struct sandbox_record *ret_record, struct error *err,
                    const char *sql, const struct sql_value *values, size_t count)
{
    autoend sqlite3_stmt *query = NULL;
    int r = store_query(store, &query, err, sql, values, count);
    if (r < 0 || (r = store_next_row(query, err)) <= 0)
        return r;
    return read_record(query, ret_record, err);
}

int sandbox_record_find(struct store *store, const char *id, struct sandbox_record *ret_record,
                        struct error *err)
{
    return find_one(store, ret_record, err, SELECT_RECORDS "id = ?", SQL_VALUES(SQL_TEXT(id)));
}

int sandbox_record_find_request(struct store *store, const char *key, const char *idempotency_key,
                                struct sandbox_record *ret_record, struct error *err)
{
    return find_one(store, ret_record, err,
                    SELECT_RECORDS "key = ? AND idempotency_key = ? ORDER BY seq DESC LIMIT 1",
                    SQL_VALUES(SQL_TEXT(key), SQL_TEXT(idempotency_key)));
}

#define NEWEST_BEFORE "seq < ?1 AND (?2 IS NULL OR key = ?2) ORDER BY seq DESC LIMIT 1"

int sandbox_record_before(struct store *store, int64_t seq, const char *key, bool ended_too,
                          struct sandbox_record *ret_record, struct error *err)
{
    return find_one(store, ret_record, err,
                    ended_too ? SELECT_RECORDS NEWEST_BEFORE
                              : SELECT_RECORDS "state != 'ended' AND " NEWEST_BEFORE,
                    SQL_VALUES(SQL_NUMBER(seq), SQL_TEXT(key)));
}
