/* Finds the server, and makes calls to /berm/v1. A connection is made when first needed, and kept. */
#pragma once

#include "base/json.h"
#include "base/text.h"
#include "cli/server_url.h"
#include "http/client.h"

struct api {
    struct http_client http;
    bool remote; /* at `url`, and not behind the local socket */
    struct server_url url;

    /* About the last call, if it failed. */
    int status; /* 0 if no reply came */
    char error_code[NAME_SIZE];
    json_t *reason;

    /* Private. */
    const char *token;
    bool may_start;
    bool gateway;
};

#define API_UNOPENED ((struct api){.http.fd = -1})

void api_close(struct api *api);
#define autoclose_api __attribute__((cleanup(api_close)))

/* Only berm-full sets this, and so speaks https. */
extern int (*api_start_tls)(struct http_client *client, const char *host, struct error *err);

must_check int api_open(struct api *api, struct error *err);

/* Prefers the local socket if it leads to the server at BERM_URL, whose key is usually an agent's. */
must_check int api_open_as_admin(struct api *api, struct error *err);

/* For the gateway's socket, which has an operator's secrets. Refuses if BERM_URL names another server. */
must_check int api_open_gateway(struct api *api, struct error *err);

/* For a second connection to the same server. */
struct api api_twin(const struct api *api);

struct api_request {
    const char *method;
    const char *path; /* below /berm/v1, with its query */
    const json_t *json;
    const void *bytes;
    size_t size;
    bool chunked; /* the body follows through api_write() */
};

/* Sends the request, and reads the head of its reply. -EREMOTEIO if that is not a success. */
must_check int api_send(struct api *api, const struct api_request *request, struct error *err);

/* Continues a chunked request. A size of 0 ends it. Returns 1 while more is wanted, and 0 once the head of a
 * successful reply has been read. */
must_check int api_write(struct api *api, const void *data, size_t size, struct error *err);

/* A whole call. `body` may be NULL. The reply is an object, or is ignored if `ret_object` is NULL. */
must_check int api_call(struct api *api, const char *method, const char *path, const json_t *body,
                        json_t **ret_object, struct error *err);

must_check int api_list(struct api *api, const char *path, json_t **ret_array, struct error *err);

/* All of a sandbox's, page by page. */
must_check int api_list_events(struct api *api, const char *id, json_t **ret_events, struct error *err);

struct api_path {
    char text[1024];
};

/* For parts that are known to be short and safe in a URL. */
struct api_path api_path(const char *format, ...) printf_like(1, 2);

/* Sets a member of a request unless `text` is NULL. Refuses what JSON cannot hold. */
must_check int set_text(json_t *object, const char *name, const char *text, struct error *err);

/* Sets `timeout_ms` unless it is 0. */
must_check int set_timeout(json_t *object, uint64_t timeout_ms, struct error *err);
