/* The one record of what was done, by whom and to which sandbox. Rows are only ever added. */
#pragma once

#include "base/json.h"
#include "base/text.h"
#include "store/store.h"

/* Who acted. berm itself has neither. */
struct actor {
    char key[NAME_SIZE];
    bool has_uid; /* it came over the admin socket */
    uid_t uid;
};

/* Takes `detail`, an object that must hold no secret and no variable's value. `actor` and `sandbox` may be
 * NULL. */
must_check int event_record(struct store *store, const char *type, const struct actor *actor,
                            const char *sandbox, json_t *detail, struct error *err);

/* For what has happened already, or must not wait for the record: a failure is only logged. */
void event_note(struct store *store, const char *type, const struct actor *actor, const char *sandbox,
                json_t *detail);

struct event_range {
    int64_t after_seq;
    int64_t from_ms;
    int64_t until_ms;
    int64_t limit;
    bool newest_first;
};

struct event_row {
    int64_t seq;
    int64_t time_ms;
    const char *type;
    struct actor actor;
    json_t *detail;
};

/* Returns an array of what `describe` makes of each of the sandbox's events. */
must_check int events_list(struct store *store, const char *sandbox, const struct event_range *range,
                           json_t *(*describe)(const char *sandbox, const struct event_row *row),
                           json_t **ret_events, struct error *err);
