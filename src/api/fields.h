/* Reads the members of a request's JSON and its query. One that is absent or null leaves its output as it
 * was. */
#pragma once

#include "api/call.h"

/* A hundred years, which keeps every sum of times far from overflow. */
#define TIMEOUT_MS_MAX INT64_C(3153600000000)

must_check int field_string(const json_t *object, const char *name, const char **ret_value,
                            struct error *err);
must_check int field_bool(const json_t *object, const char *name, bool *ret_value, struct error *err);
must_check int field_object(const json_t *object, const char *name, json_t **ret_value, struct error *err);

/* Takes a whole number also as a string or with a zero fraction, as Protobuf's JSON allows. */
must_check int field_integer(const json_t *object, const char *name, int64_t min, int64_t max,
                             int64_t *ret_value, struct error *err);

/* `known` ends with NULL. */
must_check int refuse_unknown_fields(json_t *object, const char *const *known, struct error *err);

/* `fallback` if the parameter is absent. */
const char *query_string(const struct call *call, const char *name, const char *fallback);
must_check int query_flag(const struct call *call, const char *name, bool *ret_value, struct error *err);

/* No bytes at all read as an empty object. */
must_check int parse_json_object(const uint8_t *text, size_t size, json_t **ret_object, struct error *err);
