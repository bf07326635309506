/* E2B's API: its control plane, and envd, which upstream runs in each sandbox and berm ends on the host. */
#pragma once

#include "api/command_stream.h"

/* Tells the SDKs that every envd feature which they know of is there. */
#define ENVD_VERSION "0.6.4"

call_step e2b_create, e2b_create_v2, e2b_connect, e2b_get, e2b_set_timeout, e2b_refresh;
call_step e2b_list, e2b_list_all;
call_step e2b_metrics, e2b_logs, e2b_logs_v2;
call_step e2b_update_network;
call_step e2b_create_secret, e2b_update_secret, e2b_get_secret, e2b_delete_secret, e2b_list_secrets;

/* Whether an option asks for nothing. */
bool e2b_is_empty(const json_t *value);

/* The narrowing in a create's `network`, which may be NULL, or in an update's body. Refuses what berm cannot
 * honour. */
must_check int e2b_read_network(struct call *call, json_t *fields, json_t **ret_network, struct error *err);

/* The detail's `network` and `allowInternetAccess`. */
json_t *e2b_describe_network(const struct sandbox_record *record, bool with_values);

/* The fields that a listing and a detail share. */
json_t *e2b_describe(const struct sandbox_record *record);

/* An E2B template name, without the tag that every image has. */
bool image_of_template(const char *template, char ret_image[NAME_SIZE]);

call_step envd_start, envd_connect, envd_list, envd_send_signal, envd_update;
call_step envd_send_input, envd_stream_input, envd_close_stdin;
call_step envd_stat, envd_make_dir, envd_move, envd_list_dir, envd_remove;
call_step envd_watch_dir, envd_create_watcher, envd_get_watcher_events, envd_remove_watcher;
call_step envd_download, envd_upload;

/* Reads a request's `process`. */
must_check int envd_read_selector(const json_t *message, struct selector *ret_selector, struct error *err);

/* A list of names and values as an object, or NULL if it is empty. */
json_t *envd_describe_metadata(struct reader metadata);

/* A request may name a sandbox's port in headers or in its host name. Only envd's is served. */
must_check int refuse_other_ports(struct call *call, struct error *err);

/* Adds envd's CORS headers. True if the request was a preflight, and has been answered. */
bool answer_cors(struct call *call);

/* Finds the call's sandbox, which must be running, and checks the token or the signature. */
must_check int authenticate_envd(struct call *call, struct error *err);

/* One spelling for each port: no sign, space or leading zero. */
must_check int port_parse(const char *text, size_t length, uint16_t *ret_port);

/* Reads the first label of PORT-ID.DOMAIN. */
must_check int sandbox_host_parse(const char *host, uint16_t *ret_port, char ret_id[SANDBOX_ID_SIZE]);
