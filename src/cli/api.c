#include "cli/api.h"

#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "base/paths.h"
#include "base/unix_socket.h"
#include "cli/launch.h"
#include "wire/gateway_protocol.h"

enum {
    CONNECT_TIMEOUT_MS = 10 * 1000,
    REPLY_TIMEOUT_MS = 120 * 1000,
    REPLY_SIZE_MAX = 128 * 1024 * 1024,
    ERROR_SIZE_MAX = 1024 * 1024,
};

int (*api_start_tls)(struct http_client *client, const char *host, struct error *err);

void api_close(struct api *api)
{
    http_client_close(&api->http);
    json_decref(move_pointer(api->reason));
}

int api_open(struct api *api, struct error *err)
{
    const char *url = getenv("BERM_URL");
    api->remote = url && *url;
    api->may_start = !api->remote;
    if (!api->remote)
        return 0;

    int r = server_url_parse(url, &api->url, err);
    if (r < 0)
        return fail_within(err, r, "BERM_URL");
    if (api->url.tls && !api_start_tls)
        return refuse(err, -ENOTSUP, "BERM_URL: https needs the program berm-full beside berm");
    api->token = getenv("BERM_API_KEY");
    if (api->token && !http_is_header_value(api->token))
        return refuse(err, -EINVAL, "BERM_API_KEY holds a line break or another control character");
    return 0;
}

int api_open_as_admin(struct api *api, struct error *err)
{
    int r = api_open(api, err);
    if (r < 0 || !api->remote)
        return r;

    struct error ignored;
    autoclose_api struct api local = API_UNOPENED;
    autojson json_t *info = NULL;
    if (api_call(&local, "GET", "/info", NULL, &info, &ignored) < 0)
        return 0;
    const char *url = json_string_member(info, "url");
    if (url && string_equal(url, api->url.text)) {
        *api = local;
        local = API_UNOPENED;
    }
    return 0;
}

/* After `eval "$(berm env)"`, BERM_URL may name where a local server would listen, though none does. */
static bool is_vacant(const struct server_url *url)
{
    if (!server_url_is_loopback(url))
        return false;
    struct error ignored;
    autoclose int fd = http_connect(url->host, url->port, CONNECT_TIMEOUT_MS, &ignored);
    return fd == -ECONNREFUSED;
}

int api_open_gateway(struct api *api, struct error *err)
{
    int r = api_open_as_admin(api, err);
    if (r < 0)
        return r;
    if (api->remote && !is_vacant(&api->url))
        return refuse(
            err, -EPERM,
            "secrets never cross the network, and BERM_URL (%s) is not a server that you administer "
            "on this machine. Run this on the server, in the group berm and without BERM_URL",
            api->url.text);
    api_close(api);
    *api = (struct api){.http.fd = -1, .may_start = true, .gateway = true};
    return 0;
}

struct api api_twin(const struct api *api)
{
    return (struct api){.http.fd = -1, .remote = api->remote, .url = api->url, .token = api->token};
}

static int connect_to_socket(const char *name)
{
    autoclose int directory = open(state_directory(), O_PATH | O_DIRECTORY | O_CLOEXEC);
    return directory < 0 ? negative_errno() : unix_connect_at(directory, name, SOCK_STREAM);
}

static int connect_locally(struct api *api, struct error *err)
{
    const char *name = api->gateway ? SECRETS_SOCKET_NAME : ADMIN_SOCKET_NAME;
    int fd = connect_to_socket(name);
    if ((fd == -ENOENT || fd == -ECONNREFUSED) && api->may_start) {
        int r = launch_on_demand(err);
        if (r < 0)
            return r;
        fd = connect_to_socket(name);
    }
    if (fd == -EACCES)
        return refuse(err, fd,
                      "only the group berm may use %s/%s"
                      "; join it (sudo usermod -aG berm \"$USER\"), then log in again or run: newgrp berm",
                      state_directory(), name);
    return fd < 0 ? fail(err, fd, "connect to %s/%s", state_directory(), name) : fd;
}

static int connect_remotely(struct api *api, struct error *err)
{
    if (!api->token || !*api->token)
        return refuse(err, -EACCES, "BERM_URL is set but BERM_API_KEY is not; set both or neither");
    struct error cause;
    int fd = http_connect(api->url.host, api->url.port, CONNECT_TIMEOUT_MS, &cause);
    if (fd < 0)
        return refuse(err, fd, "%s. Start `berm serve` there, or unset BERM_URL to use the local socket",
                      cause.message);
    return fd;
}

static int reconnect(struct api *api, struct error *err)
{
    http_client_close(&api->http);
    int fd = api->remote ? connect_remotely(api, err) : connect_locally(api, err);
    if (fd >= 0)
        http_client_init(&api->http, fd, CONNECT_TIMEOUT_MS);
    int r = fd >= 0 && api->url.tls ? api_start_tls(&api->http, api->url.host, err) : fd;
    if (r >= 0)
        return 0;
    http_client_close(&api->http);
    copy_string(api->error_code, sizeof(api->error_code), "server_unreachable");
    return r;
}

static int read_refusal(struct api *api, struct error *err)
{
    autojson json_t *refusal = NULL;
    if (http_client_read_all(&api->http, ERROR_SIZE_MAX, err) >= 0)
        refusal = json_loadb(buffer_string(&api->http.body), api->http.body.length, 0, NULL);

    const char *code = json_string_member(refusal, "error_code");
    copy_string(api->error_code, sizeof(api->error_code), code ? code : "server_error");
    if (json_is_object(json_object_get(refusal, "reason")))
        api->reason = json_incref(json_object_get(refusal, "reason"));
    const char *message = json_string_member(refusal, "message");
    if (!message)
        return refuse(err, -EREMOTEIO, "the server answered with status %d and no explanation", api->status);
    return refuse(err, -EREMOTEIO, "%s", message);
}

static int read_head(struct api *api, struct error *err)
{
    int status = http_client_read_head(&api->http, err);
    if (status < 0)
        return status;
    api->status = status;
    api->may_start = false;
    return status < 300 ? 0 : read_refusal(api, err);
}

static int send_once(struct api *api, const struct http_client_request *request, struct error *err)
{
    api->status = 0;
    api->error_code[0] = 0;
    json_decref(move_pointer(api->reason));
    int r = http_client_reusable(&api->http) ? 0 : reconnect(api, err);
    if (r < 0)
        return r;
    api->http.timeout_ms = REPLY_TIMEOUT_MS;
    r = http_client_send(&api->http, request, err);
    return r == -EPIPE || (r >= 0 && !request->chunked) ? read_head(api, err) : r;
}

int api_send(struct api *api, const struct api_request *request, struct error *err)
{
    autofree_buffer struct buffer target = {0}, json = {0};
    buffer_printf(&target, "%s%s%s", api->url.prefix, api->gateway ? "" : "/berm/v1", request->path);
    if (request->json)
        append_json(&json, request->json);
    if (target.failed || json.failed)
        return fail(err, -ENOMEM, "compose a request");

    const char *headers[] = {"Content-Type", request->json ? "application/json" : "application/octet-stream",
                             api->remote ? "X-API-Key" : NULL, api->token, NULL};
    struct http_client_request message = {
        .method = request->method,
        .target = buffer_string(&target),
        .host = api->remote ? api->url.authority : "localhost",
        .headers = headers,
        .body = request->json ? json.data : request->bytes,
        .size = request->json ? json.length : request->size,
        .chunked = request->chunked,
    };
    int r = send_once(api, &message, err);
    /* An idle server was just leaving, and never read the request. */
    if (r == -ECONNRESET && api->may_start) {
        r = launch_on_demand(err);
        if (r >= 0)
            r = send_once(api, &message, err);
    }
    if (r == -ECONNRESET && api->remote && !api->url.tls)
        return refuse(
            err, r,
            "the server closed the connection without replying; if it has TLS, BERM_URL needs https://");
    return r;
}

int api_write(struct api *api, const void *data, size_t size, struct error *err)
{
    int r = http_client_write(&api->http, data, size, err);
    if (r == -EPIPE || (r >= 0 && size == 0))
        return read_head(api, err);
    return r < 0 ? r : 1;
}

static int read_json(struct api *api, json_type type, json_t **ret_value, struct error *err)
{
    int r = http_client_read_all(&api->http, REPLY_SIZE_MAX, err);
    if (r < 0)
        return r;
    autojson json_t *value =
        json_loadb(buffer_string(&api->http.body), api->http.body.length, JSON_ALLOW_NUL, NULL);
    if (!value || json_typeof(value) != type)
        return refuse(err, -EBADMSG, "the server's reply is not the JSON that berm's API defines");
    *ret_value = move_pointer(value);
    return 0;
}

int api_call(struct api *api, const char *method, const char *path, const json_t *body, json_t **ret_object,
             struct error *err)
{
    int r = api_send(api, &(struct api_request){.method = method, .path = path, .json = body}, err);
    if (r < 0)
        return r;
    return ret_object ? read_json(api, JSON_OBJECT, ret_object, err)
                      : http_client_read_all(&api->http, REPLY_SIZE_MAX, err);
}

int api_list(struct api *api, const char *path, json_t **ret_array, struct error *err)
{
    int r = api_send(api, &(struct api_request){.method = "GET", .path = path}, err);
    return r < 0 ? r : read_json(api, JSON_ARRAY, ret_array, err);
}

int api_list_events(struct api *api, const char *id, json_t **ret_events, struct error *err)
{
    autojson json_t *events = json_array();
    for (json_int_t after = 0;;) {
        autojson json_t *page = NULL;
        int r =
            api_list(api, api_path("/sandboxes/%s/events?after=%lld", id, (long long)after).text, &page, err);
        if (r < 0)
            return r;
        json_int_t last =
            json_integer_value(json_object_get(json_array_get(page, json_array_size(page) - 1), "seq"));
        if (last <= after) {
            *ret_events = move_pointer(events);
            return 0;
        }
        if (json_array_extend(events, page) < 0)
            return fail(err, -ENOMEM, "list events");
        after = last;
    }
}

struct api_path api_path(const char *format, ...)
{
    struct api_path path;
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(path.text, sizeof(path.text), format, arguments);
    va_end(arguments);
    return path;
}

int set_text(json_t *object, const char *name, const char *text, struct error *err)
{
    if (text && json_object_set_new(object, name, json_string(text)) < 0)
        return refuse(err, -EINVAL, "%.200s must be valid UTF-8", name);
    return 0;
}

int set_timeout(json_t *object, uint64_t timeout_ms, struct error *err)
{
    if (timeout_ms > 0 && json_object_set_new(object, "timeout_ms", json_integer((json_int_t)timeout_ms)) < 0)
        return fail(err, -ENOMEM, "compose a request");
    return 0;
}
