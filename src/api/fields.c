#include "api/fields.h"

#include <inttypes.h>

enum {
    /* Parsed, a value can take eighty times the room of its text. The longest command has fewer. */
    JSON_VALUES_MAX = 65536
};

static json_t *member(const json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);
    return json_is_null(value) ? NULL : value;
}

int field_string(const json_t *object, const char *name, const char **ret_value, struct error *err)
{
    const json_t *value = member(object, name);
    if (value && !json_is_string(value))
        return refuse(err, -EINVAL, "'%s' must be a string", name);
    if (value)
        *ret_value = json_string_value(value);
    return 0;
}

int field_bool(const json_t *object, const char *name, bool *ret_value, struct error *err)
{
    const json_t *value = member(object, name);
    if (value && !json_is_boolean(value))
        return refuse(err, -EINVAL, "'%s' must be true or false", name);
    if (value)
        *ret_value = json_is_true(value);
    return 0;
}

int field_object(const json_t *object, const char *name, json_t **ret_value, struct error *err)
{
    json_t *value = member(object, name);
    if (value && !json_is_object(value))
        return refuse(err, -EINVAL, "'%s' must be an object", name);
    if (value)
        *ret_value = value;
    return 0;
}

static bool to_integer(const json_t *value, int64_t *ret_number)
{
    if (json_is_integer(value)) {
        *ret_number = json_integer_value(value);
        return true;
    }
    if (json_is_real(value)) {
        double real = json_real_value(value);
        *ret_number = real > -1e15 && real < 1e15 ? (int64_t)real : 0;
        return (double)*ret_number == real;
    }
    const char *text = json_string_value(value);
    uint64_t magnitude;
    if (!text || parse_unsigned(text + (*text == '-'), INT64_MAX, &magnitude) < 0)
        return false;
    *ret_number = *text == '-' ? -(int64_t)magnitude : (int64_t)magnitude;
    return true;
}

int field_integer(const json_t *object, const char *name, int64_t min, int64_t max, int64_t *ret_value,
                  struct error *err)
{
    const json_t *value = member(object, name);
    int64_t number;
    if (!value)
        return 0;
    if (!to_integer(value, &number) || number < min || number > max)
        return refuse(err, -EINVAL, "'%s' must be a whole number from %" PRId64 " to %" PRId64, name, min,
                      max);
    *ret_value = number;
    return 0;
}

int refuse_unknown_fields(json_t *object, const char *const *known, struct error *err)
{
    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        const char *const *candidate = known;
        while (*candidate && !string_equal(*candidate, name))
            candidate++;
        if (!*candidate)
            return refuse(err, -EINVAL, "the field '%.100s' is unknown", name);
    }
    return 0;
}

const char *query_string(const struct call *call, const char *name, const char *fallback)
{
    const char *value = json_string_member(call->query, name);
    return value ? value : fallback;
}

int query_flag(const struct call *call, const char *name, bool *ret_value, struct error *err)
{
    const char *value = query_string(call, name, NULL);
    if (value && !string_equal(value, "true") && !string_equal(value, "false"))
        return refuse(err, -EINVAL, "'%s' must be true or false", name);
    if (value)
        *ret_value = string_equal(value, "true");
    return 0;
}

/* Counts an empty array or object twice. Text that is not JSON is left for the parser to refuse. */
static size_t count_values(const uint8_t *text, size_t size)
{
    size_t count = 1;
    bool in_string = false;
    for (size_t i = 0; i < size; i++) {
        if (text[i] == '"')
            in_string = !in_string;
        else if (in_string)
            i += text[i] == '\\';
        else
            count += text[i] == ',' || text[i] == '[' || text[i] == '{';
    }
    return count;
}

/* The parser's own words quote the text, which may be a secret. */
static const char *describe_problem(const json_error_t *problem)
{
    switch (json_error_code(problem)) {
    case json_error_duplicate_key:
        return "duplicate object key";
    case json_error_null_byte_in_key:
        return "NUL in an object key";
    case json_error_invalid_utf8:
        return "invalid UTF-8";
    case json_error_premature_end_of_input:
        return "premature end of input";
    case json_error_stack_overflow:
        return "maximum depth reached";
    case json_error_numeric_overflow:
        return "a number is too large";
    default:
        return "syntax error";
    }
}

int parse_json_object(const uint8_t *text, size_t size, json_t **ret_object, struct error *err)
{
    if (count_values(text, size) > JSON_VALUES_MAX)
        return refuse(err, -E2BIG, "the request has more than the limit of %d JSON values", JSON_VALUES_MAX);

    json_error_t problem = {0};
    autojson json_t *value =
        size ? json_loadb((const char *)text, size, JSON_REJECT_DUPLICATES, &problem) : json_object();
    if (!value && json_error_code(&problem) == json_error_null_character)
        return refuse(err, -EINVAL,
                      "the request holds a NUL character, which no command, path or variable can");
    if (!value)
        return refuse(err, -EINVAL, "the request is not valid JSON: %s, at byte %d",
                      describe_problem(&problem), problem.position);
    if (!json_is_object(value))
        return refuse(err, -EINVAL, "the request must be a JSON object");
    *ret_object = move_pointer(value);
    return 0;
}
