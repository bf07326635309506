#include "policy/narrowing.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_headers(json_t *headers)
{
    const char *name;
    json_t *value;
    json_object_foreach (headers, name, value) {
        const char *text = json_string_value(value);
        if (!is_settable_header(name) || !text || strcspn(text, "\r\n") != json_string_length(value))
            abort();
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autojson json_t *network = json_loadb((const char *)data, size, JSON_ALLOW_NUL, NULL);
    autofree_narrowing struct narrowing narrowing = {0};
    struct error err;
    if (narrowing_parse(network, &narrowing, &err) < 0) {
        if (strpbrk(err.message, "\n\x1b"))
            abort();
        return 0;
    }
    for (size_t i = 0; i < narrowing.header_rule_count; i++)
        check_headers(narrowing.header_rules[i].headers);

    bool names_anything =
        narrowing.allowed_name_count + narrowing.allowed_range_count + narrowing.header_rule_count > 0;
    if (names_anything != (narrowing_check(&narrowing, &(struct egress){0}, &err) == -EPERM))
        abort();
    return 0;
}
