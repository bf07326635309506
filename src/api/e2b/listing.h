#pragma once

#include "base/error.h"
#include "base/json.h"

/* Reads the `metadata` parameter of a listing, which has been decoded once already, into an object. */
must_check int metadata_filter_parse(const char *text, json_t **ret_filter, struct error *err);
