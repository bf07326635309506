/* berm's own API, under /berm/v1. docs/openapi.yaml describes it. */
#pragma once

#include "api/call.h"

call_step berm_list_keys, berm_create_key, berm_issue_token, berm_rotate_key, berm_revoke_key;
call_step berm_start_command, berm_read_command, berm_send_input, berm_signal_command, berm_resize_terminal;
call_step berm_read_file, berm_write_file, berm_list_entries;

/* The two ways in which a command's stream ends without the command having done so. Takes `failure`. */
must_check int berm_stream_fail(struct call *call, json_t *failure, struct error *err);
must_check int berm_stream_end_with_sandbox(struct call *call, struct error *err);
