#include "api/router.h"

#include "api/access.h"
#include "api/e2b/connect.h"
#include "api/e2b/e2b.h"
#include "api/failure.h"
#include "api/fields.h"
#include "http/url.h"

int route_match(const char *pattern, const char *path, char *ret_parameters[ROUTE_PARAMETERS_MAX])
{
    struct {
        const char *start;
        size_t length;
    } found[ROUTE_PARAMETERS_MAX];
    size_t count = 0;
    while (*pattern && *pattern != '*') {
        if (*pattern != '{') {
            if (*pattern++ != *path++)
                return 0;
            continue;
        }
        size_t length = strcspn(path, "/");
        if (length == 0 || count == ROUTE_PARAMETERS_MAX)
            return 0;
        found[count].start = path;
        found[count++].length = length;
        path += length;
        pattern += strcspn(pattern, "/");
    }
    if (*path && (*pattern != '*' || *path != '/'))
        return 0;

    for (size_t i = 0; i < count && ret_parameters; i++) {
        autofree_buffer struct buffer decoded = {0};
        int r = url_decode(found[i].start, found[i].length, false, &decoded);
        if (r < 0 || decoded.failed || !(ret_parameters[i] = strdup(buffer_string(&decoded))))
            return r < 0 ? r : -ENOMEM;
    }
    return 1;
}

static int find_route(struct call *call, struct error *err)
{
    const struct http_request *request = http_request_of(call->exchange);
    bool preflight = string_equal(request->method, "OPTIONS");
    bool path_known = false;
    for (const struct route *route = after_prefix(request->path, "/berm/") ? BERM_ROUTES : E2B_ROUTES;
         route->pattern; route++) {
        if (route_match(route->pattern, request->path, NULL) != 1)
            continue;
        path_known = true;
        if (route->method && !string_equal(route->method, request->method) &&
            !(preflight && route->access >= ACCESS_ENVD))
            continue;
        call->route = route;
        int r = route_match(route->pattern, request->path, call->parameters);
        return r < 0 ? refuse(err, r, "the path has a malformed escape") : 0;
    }
    return path_known ? refuse(err, -WRONG_METHOD, "%.200s does not take %s", request->path, request->method)
                      : refuse(err, -ENOENT, "there is no route %.200s", request->path);
}

static int read_query(struct call *call, struct error *err)
{
    const char *cursor = http_request_of(call->exchange)->query;
    if (!*cursor)
        return 0;
    call->query = json_object();
    autofree_buffer struct buffer name = {0};
    autofree_buffer struct buffer value = {0};
    int r;
    while ((r = query_next(&cursor, &name, &value)) > 0) {
        /* Repeats join with commas, which is how lists are written. Every later reader sees that one value.
         */
        const char *earlier = json_string_member(call->query, buffer_string(&name));
        autofree_buffer struct buffer joined = {0};
        buffer_printf(&joined, "%s%s%s", earlier ? earlier : "", earlier ? "," : "", buffer_string(&value));
        if (earlier && !string_equal(buffer_string(&name), "state"))
            return refuse(err, -EINVAL, "the query repeats '%.100s'", buffer_string(&name));
        if (joined.failed || json_object_set_new_nocheck(call->query, buffer_string(&name),
                                                         json_string_nocheck(buffer_string(&joined))) < 0)
            return fail(err, -ENOMEM, "read the query");
    }
    return r < 0 ? refuse(err, r, "the query has a malformed escape") : 0;
}

static int gather_body(struct call *call, struct error *err)
{
    enum body_kind kind = call->route->body;
    size_t limit = kind == BODY_LARGE_UNARY_RPC ? INPUT_MESSAGE_SIZE_MAX : JSON_BODY_SIZE_MAX;
    const struct buffer *arrived = http_body(call->exchange);
    if (http_request_of(call->exchange)->content_length > (int64_t)limit ||
        call->pending.length + arrived->length > limit)
        return refuse(err, -E2BIG, "the request's body is larger than the limit of %zu MiB", limit >> 20);
    buffer_append(&call->pending, arrived->data, arrived->length);
    http_body_consume(call->exchange, arrived->length);
    if (call->pending.failed)
        return fail(err, -ENOMEM, "read the request's body");
    if (!http_body_complete(call->exchange))
        return 0;

    call->pump = NULL;
    int r = kind == BODY_STREAM_RPC
                ? connect_take_message(&call->pending, limit, &call->body, err)
                : parse_json_object(call->pending.data, call->pending.length, &call->body, err);
    if (r < 0)
        return r;
    if (kind == BODY_STREAM_RPC && (!call->body || call->pending.length > 0))
        return refuse(err, -EINVAL, "the request must be exactly one enveloped message");
    if (http_header(call->exchange, "Idempotency-Key"))
        call->body_digest = digest_of(buffer_string(&call->pending), call->pending.length);
    buffer_free(&call->pending);

    /* The body may have taken long enough for the key to be revoked. */
    r = call->envd ? 0 : authenticate_key(call, err);
    if (r == 0)
        r = call->route->handler(call, err);
    /* A call may last as long as its sandbox. */
    json_decref(move_pointer(call->body));
    return r;
}

static int dispatch(struct call *call, struct error *err)
{
    int r = refuse_other_ports(call, err);
    if (r < 0 || (r = find_route(call, err)) < 0)
        return r;
    const struct route *route = call->route;
    call->envd = route->access >= ACCESS_ENVD;
    if (call->envd && answer_cors(call))
        return 0;

    if (route->body >= BODY_UNARY_RPC && (r = connect_begin(call, route->body >= BODY_STREAM_RPC, err)) < 0)
        return r;
    if ((r = read_query(call, err)) < 0 ||
        (r = call->envd ? authenticate_envd(call, err) : authenticate_key(call, err)) < 0)
        return r;
    if (route->unbuilt)
        return refuse_unbuilt(route->unbuilt, err);
    if (strstr(route->pattern, "{sandbox}") && (r = select_sandbox(call, call->parameters[0], err)) < 0)
        return r;

    bool handler_reads = route->body == BODY_RAW || route->body == BODY_CLIENT_STREAM_RPC;
    return handler_reads ? route->handler(call, err) : call_start_pump(call, gather_body, err);
}

void route_request(struct http_exchange *exchange, void *context)
{
    struct call *call = call_new(context, exchange);
    if (call)
        call_run(call, dispatch);
}
