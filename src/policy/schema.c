#include "policy/schema.h"

#include <inttypes.h>
#include <strings.h>

#include "base/text.h"
#include "policy/letters.h"
#include "policy/mistake.h"
#include "policy/units.h"

enum {
    FIELD_PATH_SIZE = 128
};

void value_add_context(const struct value *value)
{
    error_add_context(value->err, "%s:%zu%s%s", value->file_name, value->node->line, *value->path ? ": " : "",
                      value->path);
}

static struct value value_at(const struct value *parent, const struct node *node)
{
    struct value value = *parent;
    value.node = node;
    return value;
}

static int expect_kind(const struct value *value, enum node_kind kind)
{
    static const char *const found[] = {
        [NODE_EMPTY] = "no value",
        [NODE_LIST] = "a list",
        [NODE_MAPPING] = "fields",
    };
    static const char *const fixes[] = {
        [NODE_SCALAR] = "write one value after the colon, or remove the line to get the default",
        [NODE_LIST] = "write a list such as [a, b], or [] for none",
        [NODE_MAPPING] = "write each field as `name: value` on a line of its own, indented under its section",
    };
    const struct node *node = value->node;
    if (node->kind == kind)
        return 0;
    if (node->kind != NODE_SCALAR)
        return refuse_value(value, "found %s; %s", found[node->kind], fixes[kind]);

    const char *fix = fixes[kind];
    if (kind == NODE_MAPPING && strchr(node->text, ':'))
        fix = "put a space after each colon";
    if (kind == NODE_LIST && node->text[0] == '-')
        fix = "put a space after each dash";
    return refuse_value(value, "found the text %s; %s", excerpt_of(node->text).text, fix);
}

int value_text(const struct value *value, const char **ret_text)
{
    int r = expect_kind(value, NODE_SCALAR);
    if (r < 0)
        return r;
    *ret_text = value->node->text;
    return 0;
}

int value_list(const struct value *value, int (*read_item)(const struct value *item, void *target),
               void *target)
{
    int r = expect_kind(value, NODE_LIST);
    for (const struct node *node = value->node->first; node && r >= 0; node = node->next) {
        struct value item = value_at(value, node);
        if (node->kind != NODE_SCALAR && !node->first)
            return refuse_value(&item, "an empty item; remove it");
        r = read_item(&item, target);
    }
    return r;
}

size_t value_item_count(const struct value *value)
{
    size_t count = 0;
    for (const struct node *node = value->node->first; node; node = node->next)
        count++;
    return value->node->kind == NODE_LIST ? count : 0;
}

int value_line(const struct value *value, char *ret_text, size_t size)
{
    const char *text;
    int r = value_text(value, &text);
    if (r < 0)
        return r;
    if (has_control_character(text))
        return refuse_value(value, "the text has a control character or a line break; remove it");
    if (strlen(text) >= size)
        return refuse_value(value, "the text is too long; keep it under %zu bytes", size);
    copy_string(ret_text, size, text);
    return 0;
}

int value_secret_name(const struct value *value, char ret_name[NAME_SIZE])
{
    int r = value_line(value, ret_name, NAME_SIZE);
    if (r < 0)
        return r;
    lower_case(ret_name);
    if (!is_valid_name(ret_name))
        return refuse_value(
            value, "not a secret's name; write the name given to `berm secret set`, never the value");
    return 0;
}

int value_choice(const struct value *value, const char *const *choices, size_t count, size_t *ret_index)
{
    const char *text;
    int r = value_text(value, &text);
    if (r < 0)
        return r;
    for (size_t i = 0; i < count; i++) {
        if (strcasecmp(text, choices[i]) == 0) {
            *ret_index = i;
            return 0;
        }
    }
    return refuse_value(value, "unknown value %s; %s", excerpt_of(text).text,
                        advise_choice(text, choices, count).text);
}

int value_boolean(const struct value *value, bool *ret_boolean)
{
    static const char *const pairs[] = {"true", "false", "yes", "no", "on", "off"};
    size_t index;
    int r = value_choice(value, pairs, COUNT_OF(pairs), &index);
    if (r < 0)
        return r;
    *ret_boolean = index % 2 == 0;
    return 0;
}

static int refuse_range(const struct value *value, struct quantity min, struct quantity max)
{
    return refuse_value(value, "%s is out of range; use %s to %s", excerpt_of(value->node->text).text,
                        min.text, max.text);
}

int value_count(const struct value *value, uint32_t min, uint32_t max, uint32_t *ret_count)
{
    const char *text;
    int r = value_text(value, &text);
    if (r < 0)
        return r;

    uint64_t count = 0;
    r = parse_unsigned(text, max, &count);
    if (r == -EINVAL)
        return refuse_value(value, "%s is not a plain whole number; write digits alone, such as 1024",
                            excerpt_of(text).text);
    if (text[0] == '0' && text[1])
        return refuse_value(value, "%s could be octal or decimal; remove the leading zero",
                            excerpt_of(text).text);
    if (r < 0 || count < min)
        return refuse_value(value, "%s is out of range; use %" PRIu32 " to %" PRIu32, excerpt_of(text).text,
                            min, max);
    *ret_count = (uint32_t)count;
    return 0;
}

int value_cpus(const struct value *value, uint32_t min, uint32_t max, uint32_t *ret_millicpus)
{
    const char *text;
    int r = value_text(value, &text);
    if (r < 0)
        return r;

    uint32_t millicpus;
    if (cpus_parse(text, &millicpus, value->err) < 0)
        return refuse_value(value, "%s", value->err->message);
    if (millicpus < min || millicpus > max)
        return refuse_range(value, cpus_format(min), cpus_format(max));
    *ret_millicpus = millicpus;
    return 0;
}

static int read_measure(const struct value *value, int (*parse)(const char *, uint64_t *, struct error *),
                        struct quantity (*format)(uint64_t), uint64_t min, uint64_t max, uint64_t *ret_amount)
{
    const char *text;
    int r = value_text(value, &text);
    if (r < 0)
        return r;

    uint64_t amount;
    if (parse(text, &amount, value->err) < 0)
        return refuse_value(value, "%s", value->err->message);
    if (amount < min || amount > max)
        return refuse_range(value, format(min), format(max));
    *ret_amount = amount;
    return 0;
}

int value_size(const struct value *value, uint64_t min, uint64_t max, uint64_t *ret_bytes)
{
    return read_measure(value, size_parse, size_format, min, max, ret_bytes);
}

int value_duration(const struct value *value, uint64_t min, uint64_t max, uint64_t *ret_ms)
{
    return read_measure(value, duration_parse, duration_format, min, max, ret_ms);
}

int value_version(const struct value *value, void *target)
{
    const struct node *node = value->node;
    if (node->kind != NODE_SCALAR)
        return refuse_value(value, "not a version number; write `version: 1`");
    if (!string_equal(node->text, "1") && !string_equal(node->text, "1.0"))
        return refuse_value(value, "%s is not a version that this berm reads; write `version: 1`",
                            excerpt_of(node->text).text);
    return 0;
}

static bool is_enforced(const struct field *field)
{
    return field->read || field->fields;
}

/* Searches the table and those beneath it. `ret_section` is set whenever a better field is found. */
static void suggest_field(const struct field *fields, const char *section, struct suggestion *suggestion,
                          const char **ret_section)
{
    for (const struct field *field = fields; field->name; field++) {
        const char *before = suggestion->best;
        suggestion_consider(suggestion, field->name);
        if (suggestion->best != before)
            *ret_section = section;
        if (field->fields)
            suggest_field(field->fields, field->name, suggestion, ret_section);
    }
}

static int refuse_unknown_field(const struct value *key, const struct field *fields)
{
    const char *name = key->node->text;
    struct excerpt shown = excerpt_of(name);
    if (strchr(name, ':'))
        return refuse_value(key, "unknown field %s; put a space after the colon", shown.text);

    /* This section is searched first, so that it wins a tie. */
    const char *dot = strrchr(name, '.');
    struct suggestion suggestion = {.typed = dot ? dot + 1 : name};
    const char *section = key->path;
    suggest_field(fields, key->path, &suggestion, &section);
    suggest_field(key->top, "", &suggestion, &section);

    if (suggestion.best && string_equal(section, key->path))
        return refuse_value(key, "unknown field %s; did you mean %s?", shown.text, suggestion.best);
    if (suggestion.best && *section)
        return refuse_value(key, "unknown field %s; did you mean %s, indented under `%s:`?", shown.text,
                            suggestion.best, section);
    if (suggestion.best)
        return refuse_value(key, "unknown field %s; did you mean %s, at the top level with no indentation?",
                            shown.text, suggestion.best);

    autofree_buffer struct buffer names = {0};
    for (const struct field *field = fields; field->name; field++)
        if (is_enforced(field))
            buffer_printf(&names, "%s%s", names.length > 0 ? ", " : "", field->name);
    return refuse_value(key, "unknown field %s; the fields here are %s", shown.text, buffer_string(&names));
}

static const struct node *find_key(const struct node *mapping, const char *name)
{
    for (const struct node *key = mapping->first; key; key = key->next->next)
        if (key->kind == NODE_SCALAR && strcasecmp(key->text, name) == 0)
            return key;
    return NULL;
}

int value_fields(const struct value *mapping, const struct field *fields, void *target)
{
    int r = expect_kind(mapping, NODE_MAPPING);
    if (r < 0)
        return r;

    for (const struct node *node = mapping->node->first; node; node = node->next->next) {
        struct value key = value_at(mapping, node);
        if (node->kind != NODE_SCALAR)
            return refuse_value(&key, "a field with no name; write `name: value`");

        const struct field *field = fields;
        while (field->name && strcasecmp(field->name, node->text) != 0)
            field++;
        if (!field->name)
            return refuse_unknown_field(&key, fields);

        char path[FIELD_PATH_SIZE];
        format_string(path, sizeof(path), "%s%s%s", mapping->path, *mapping->path ? "." : "", field->name);
        key.path = path;
        if (!is_enforced(field))
            return refuse_value(&key, "not enforced by this version of berm; remove the field");
        const struct node *first = find_key(mapping->node, field->name);
        if (first && first != node)
            return refuse_value(&key, "already set on line %zu; keep one of the two", first->line);

        struct value value = value_at(&key, node->next);
        r = field->read ? field->read(&value, target) : value_fields(&value, field->fields, target);
        if (r < 0)
            return r;
    }
    return 0;
}

int schema_read(const char *file_name, const void *text, size_t size, const struct field *fields,
                void *target, struct error *err)
{
    autofree_document struct node *root = NULL;
    int r = document_parse(file_name, text, size, &root, err);
    if (r < 0)
        return r;
    if (!root || root->kind == NODE_EMPTY)
        return refuse(err, -EINVAL, "%s:1: the file sets nothing; start it with `version: 1`", file_name);

    /* Another version explains every other mistake, while a missing one may be a misspelt field. */
    struct value top = {.node = root, .file_name = file_name, .path = "", .top = fields, .err = err};
    const struct node *version_key = root->kind == NODE_MAPPING ? find_key(root, "version") : NULL;
    if (version_key) {
        struct value version = value_at(&top, version_key->next);
        version.path = "version";
        r = value_version(&version, target);
        if (r < 0)
            return r;
    }
    r = value_fields(&top, fields, target);
    if (r < 0)
        return r;
    return version_key ? 0 : refuse_value(&top, "the version is missing; start the file with `version: 1`");
}
