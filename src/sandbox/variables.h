#pragma once

#include "base/error.h"
#include "base/json.h"

/* Appends a JSON object of strings to a list for the agent, as NAME=VALUE. NULL and null add nothing. */
must_check int variables_append(struct buffer *list, json_t *object, struct error *err);
