/* E2B's control plane: listing sandboxes. */
#include "api/e2b/listing.h"

#include <inttypes.h>

#include "api/access.h"
#include "api/e2b/e2b.h"
#include "api/fields.h"
#include "base/clock.h"
#include "http/url.h"

enum {
    PAGE_SIZE_MAX = 100
};

struct filter {
    json_t *metadata;
    bool running;
    char image[NAME_SIZE];
    int64_t started_after_ms;
    bool ascending;
    int64_t cursor; /* the last of the previous page, or 0 */
};

static int decode_twice(const char *text, size_t size, struct buffer *decoded)
{
    autofree_buffer struct buffer once = {0};
    int r = url_decode(text, size, true, &once);
    if (r < 0 || (r = url_decode(buffer_string(&once), once.length, false, decoded)) < 0)
        return r;
    return once.failed || decoded->failed ? -ENOMEM : 0;
}

/* The SDKs escape each name and value, then the pairs as a query, and then that as a parameter. */
int metadata_filter_parse(const char *text, json_t **ret_filter, struct error *err)
{
    autojson json_t *filter = json_object();
    while (*text) {
        size_t length = strcspn(text, "&");
        size_t name_length = strcspn(text, "=&");
        autofree_buffer struct buffer name = {0};
        autofree_buffer struct buffer value = {0};
        if (name_length == length || decode_twice(text, name_length, &name) < 0 ||
            decode_twice(text + name_length + 1, length - name_length - 1, &value) < 0 ||
            json_object_set_new(filter, buffer_string(&name), json_string(buffer_string(&value))) < 0)
            return refuse(err, -EINVAL, "'metadata' must be NAME=VALUE pairs, escaped and joined with '&'");
        text += length + (text[length] == '&');
    }
    *ret_filter = move_pointer(filter);
    return 0;
}

static int read_states(const char *states, bool *ret_running, struct error *err)
{
    *ret_running = !*states;
    for (; *states; states += strspn(states, ",")) {
        size_t length = strcspn(states, ",");
        bool running = length == strlen("running") && after_prefix(states, "running");
        if (!running && !(length == strlen("paused") && after_prefix(states, "paused")))
            return refuse(err, -EINVAL, "'state' takes running and paused");
        *ret_running |= running;
        states += length;
    }
    return 0;
}

static int read_filter(const struct call *call, struct filter *filter, struct error *err)
{
    const char *order = query_string(call, "order", "desc");
    const char *started_after = query_string(call, "startedAfter", NULL);
    filter->ascending = string_equal(order, "asc");
    if (!filter->ascending && !string_equal(order, "desc"))
        return refuse(err, -EINVAL, "'order' must be asc or desc");
    if (started_after && timestamp_parse(started_after, &filter->started_after_ms) < 0)
        return refuse(err, -EINVAL, "'startedAfter' must be a time such as 2027-01-31T09:30:00Z");
    if (!image_of_template(query_string(call, "template", ""), filter->image))
        return refuse(err, -EINVAL, "'template' is longer than %d characters", NAME_LENGTH_MAX);
    int r = read_states(query_string(call, "state", ""), &filter->running, err);
    if (r < 0 || (r = field_integer(call->query, "nextToken", 1, INT64_MAX, &filter->cursor, err)) < 0)
        return r;
    return metadata_filter_parse(query_string(call, "metadata", ""), &filter->metadata, err);
}

static bool passes(const struct filter *filter, const struct sandbox_record *record)
{
    if (!filter->running || record->state != SANDBOX_RUNNING ||
        record->started_ms < filter->started_after_ms ||
        (filter->image[0] && !string_equal(filter->image, record->image)) ||
        (filter->cursor &&
         (filter->ascending ? record->seq <= filter->cursor : record->seq >= filter->cursor)))
        return false;
    const char *name;
    json_t *value;
    json_object_foreach (filter->metadata, name, value)
        if (!json_equal(value, json_object_get(record->metadata, name)))
            return false;
    return true;
}

static int list(struct call *call, int64_t limit, struct error *err)
{
    struct filter filter = {0};
    int r = read_filter(call, &filter, err);
    if (r < 0)
        return r;
    __attribute__((unused)) autojson json_t *owned = filter.metadata;
    autojson json_t *page = json_array();
    struct sandbox_list *all = &call->api->registry.sandboxes;
    char token[24] = "";
    for (const struct sandbox *sandbox = filter.ascending ? TAILQ_FIRST(all) : TAILQ_LAST(all, sandbox_list);
         sandbox; sandbox = filter.ascending ? TAILQ_NEXT(sandbox, in_order)
                                             : TAILQ_PREV(sandbox, sandbox_list, in_order)) {
        if (!may_see(call, &sandbox->record) || !passes(&filter, &sandbox->record))
            continue;
        if ((int64_t)json_array_size(page) == limit) {
            http_reply_header(call->exchange, "X-Next-Token", token);
            break;
        }
        if (json_array_append_new(page, e2b_describe(&sandbox->record)) < 0)
            return fail(err, -ENOMEM, "list the sandboxes");
        format_string(token, sizeof(token), "%" PRId64, sandbox->record.seq);
    }
    return call_reply_json(call, 200, move_pointer(page), err);
}

int e2b_list(struct call *call, struct error *err)
{
    int64_t limit = PAGE_SIZE_MAX;
    int r = field_integer(call->query, "limit", 1, PAGE_SIZE_MAX, &limit, err);
    return r < 0 ? r : list(call, limit, err);
}

/* The first generation has no pages. */
int e2b_list_all(struct call *call, struct error *err)
{
    return list(call, SANDBOXES_MAX, err);
}
