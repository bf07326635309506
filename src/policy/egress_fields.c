#include "policy/egress_fields.h"

#include <ctype.h>

#include "policy/letters.h"
#include "policy/mistake.h"
#include "policy/path_pattern.h"

#define SECRET_EXAMPLE "{name: example-key, format: \"Bearer {}\"}"

static const struct port_range DEFAULT_PORTS[] = {{80, 80}, {443, 443}};

static const char *const METHODS[] = {
    "GET",      "HEAD",      "POST",  "PUT",  "PATCH", "DELETE", "OPTIONS", "TRACE",  "QUERY",  "PURGE",
    "PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE",  "LOCK",   "UNLOCK",  "REPORT", "SEARCH", "MKCALENDAR",
};

static int out_of_memory(const struct value *value)
{
    return fail(value->err, -ENOMEM, "read %s", value->file_name);
}

/* Zeroed room for a list's items. NULL, with the mistake described, if it has too many. */
static void *room_for_items(const struct value *value, size_t item_size, size_t max, int *ret_code)
{
    size_t count = value_item_count(value);
    void *room = NULL;
    if (count > max)
        *ret_code = refuse_value(value, "more than %zu items; use fewer, wider ones", max);
    else if (!(room = calloc(count + 1, item_size)))
        *ret_code = out_of_memory(value);
    return room;
}

/* A rule without one of these lists is not limited by it, so an empty one must not pass for an absent one. */
static void *room_for_limits(const struct value *value, size_t item_size, int *ret_code)
{
    if (value->node->kind != NODE_LIST || value->node->first)
        return room_for_items(value, item_size, EGRESS_LIST_MAX, ret_code);
    *ret_code = refuse_value(value, "an empty list allows nothing; list what is allowed, or remove the rule");
    return NULL;
}

static int read_secret_name(const struct value *value, void *target)
{
    struct secret_binding *binding = target;
    return value_secret_name(value, binding->name);
}

static int read_header(const struct value *value, void *target)
{
    struct secret_binding *binding = target;
    int r = value_line(value, binding->header, sizeof(binding->header));
    if (r < 0)
        return r;
    if (!is_settable_header(binding->header))
        return refuse_value(value, "this is not a header that can carry a secret; write only a name, such as "
                                   "Authorization or X-Api-Key");
    lower_case(binding->header);
    return 0;
}

/* No mistake here repeats the text, which may be the secret itself. */
static int read_format(const struct value *value, void *target)
{
    struct secret_binding *binding = target;
    if (value->node->kind == NODE_MAPPING)
        return refuse_value(value, "YAML reads {} as fields; put the format in quotes");
    int r = value_line(value, binding->format, sizeof(binding->format));
    if (r < 0)
        return r;
    const char *slot = strstr(binding->format, "{}");
    if (!slot || strstr(slot + 1, "{}"))
        return refuse_value(value,
                            "needs {} exactly once, where the secret goes; write it as in \"Bearer {}\"");
    return 0;
}

static int read_basic_user(const struct value *value, void *target)
{
    struct secret_binding *binding = target;
    int r = value_line(value, binding->basic_user, sizeof(binding->basic_user));
    if (r >= 0 && strchr(binding->basic_user, ':'))
        return refuse_value(
            value, "a user's name has no colon; write only the name, since the secret is the password");
    return r;
}

static int read_env(const struct value *value, void *target)
{
    struct secret_binding *binding = target;
    int r = value_line(value, binding->variable, sizeof(binding->variable));
    for (const char *letter = binding->variable; r >= 0 && *letter; letter++)
        if (*letter != '_' && !(letter == binding->variable ? isalpha : isalnum)((uint8_t)*letter))
            return refuse_value(value,
                                "not a variable's name; use letters, digits and '_', as in EXAMPLE_API_KEY");
    return r;
}

static const struct field SECRET_FIELDS[] = {
    {.name = "name", .read = read_secret_name}, {.name = "header", .read = read_header},
    {.name = "format", .read = read_format},    {.name = "basic_user", .read = read_basic_user},
    {.name = "env", .read = read_env},          {0},
};

static int read_secret(const struct value *value, void *target)
{
    struct egress_rule *rule = target;
    if (value->node->kind == NODE_SCALAR)
        return refuse_value(value, "an item is only text; write it as " SECRET_EXAMPLE);
    struct secret_binding binding = {.header = "authorization"};
    int r = value_fields(value, SECRET_FIELDS, &binding);
    if (r < 0)
        return r;

    if (!binding.name[0])
        return refuse_value(value,
                            "a secret has no name; add `name:` with the name given to `berm secret set`");
    if (binding.format[0] && binding.basic_user[0])
        return refuse_value(value, "both format and basic_user are set; keep one of the two");
    if (!binding.format[0] && !binding.basic_user[0]) {
        if (string_equal(binding.header, "authorization"))
            return refuse_value(value, "the Authorization header needs a scheme; add `format: \"Bearer {}\"` "
                                       "or `basic_user: NAME`, or name another header");
        copy_string(binding.format, sizeof(binding.format), "{}");
    }
    for (size_t i = 0; i < rule->secret_count; i++)
        if (string_equal(rule->secrets[i].header, binding.header))
            return refuse_value(value, "the header %s already carries the secret \"%s\"; keep one of the two",
                                binding.header, rule->secrets[i].name);
    rule->secrets[rule->secret_count++] = binding;
    return 0;
}

static int read_secrets(const struct value *value, void *target)
{
    struct egress_rule *rule = target;
    if (value->node->kind == NODE_SCALAR)
        return refuse_value(value, "found only text; write a list, as in [" SECRET_EXAMPLE "]");
    int r = 0;
    rule->secrets = room_for_items(value, sizeof(*rule->secrets), EGRESS_SECRETS_MAX, &r);
    return rule->secrets ? value_list(value, read_secret, rule) : r;
}

static int read_host(const struct value *value, void *target)
{
    struct egress_rule *rule = target;
    if (value->node->kind == NODE_LIST)
        return refuse_value(value, "found a list; give each host a rule of its own");
    if (value->node->kind == NODE_EMPTY)
        return refuse_value(value, "found no value; write a name, such as api.example.com");
    const char *text;
    int r = value_text(value, &text);
    if (r >= 0 && (r = host_pattern_parse(text, &rule->host, value->err)) < 0)
        value_add_context(value);
    return r;
}

/* Returns 0 for what is not a port. A leading zero could mean octal. */
static uint16_t port_of(const char *text)
{
    uint64_t port;
    return text[0] != '0' && parse_unsigned(text, UINT16_MAX, &port) >= 0 ? (uint16_t)port : 0;
}

static int read_port(const struct value *value, void *target)
{
    struct egress_rule *rule = target;
    const char *text;
    int r = value_text(value, &text);
    if (r < 0)
        return r;

    char first[sizeof("65535-65535")];
    bool fits = copy_string(first, sizeof(first), text);
    char *dash = strchr(first, '-');
    if (dash)
        *dash = 0;
    struct port_range range = {port_of(first), port_of(dash ? dash + 1 : first)};
    if (!fits || !range.first || !range.last)
        return refuse_value(value, "%s is not a port; write 1 to 65535, or a range such as 8000-8100",
                            excerpt_of(text).text);
    if (range.first > range.last)
        return refuse_value(value, "%s runs backwards; write %u-%u", excerpt_of(text).text, range.last,
                            range.first);
    rule->ports[rule->port_count++] = range;
    return 0;
}

static int read_ports(const struct value *value, void *target)
{
    struct egress_rule *rule = target;
    int r = 0;
    rule->ports = room_for_limits(value, sizeof(*rule->ports), &r);
    return rule->ports ? value_list(value, read_port, rule) : r;
}

static int read_address(const struct value *value, void *target)
{
    struct egress_rule *rule = target;
    if (value->node->kind == NODE_MAPPING)
        return refuse_value(value, "YAML reads this item as a field; put the address in quotes");
    const char *text;
    int r = value_text(value, &text);
    if (r >= 0 && (r = address_range_parse(text, &rule->addresses[rule->address_count++], value->err)) < 0)
        value_add_context(value);
    return r;
}

static int read_addresses(const struct value *value, void *target)
{
    struct egress_rule *rule = target;
    int r = 0;
    rule->addresses = room_for_limits(value, sizeof(*rule->addresses), &r);
    return rule->addresses ? value_list(value, read_address, rule) : r;
}

static int append_copy(const struct value *value, const char *text, char **strings, size_t *count)
{
    strings[*count] = strdup(text);
    return strings[(*count)++] ? 0 : out_of_memory(value);
}

static int read_method(const struct value *value, void *target)
{
    struct egress_rule *rule = target;
    if (value->node->kind == NODE_SCALAR && strpbrk(value->node->text, " |/;"))
        return refuse_value(value, "%s is not one method; separate methods with commas",
                            excerpt_of(value->node->text).text);
    size_t index;
    int r = value_choice(value, METHODS, COUNT_OF(METHODS), &index);
    return r < 0 ? r : append_copy(value, METHODS[index], rule->methods, &rule->method_count);
}

static int read_methods(const struct value *value, void *target)
{
    struct egress_rule *rule = target;
    int r = 0;
    rule->methods = (char **)room_for_limits(value, sizeof(*rule->methods), &r);
    return rule->methods ? value_list(value, read_method, rule) : r;
}

static int read_path(const struct value *value, void *target)
{
    struct egress_rule *rule = target;
    const char *text;
    int r = value_text(value, &text);
    if (r >= 0 && (r = path_pattern_check(text, value->err)) < 0)
        value_add_context(value);
    return r < 0 ? r : append_copy(value, text, rule->paths, &rule->path_count);
}

static int read_paths(const struct value *value, void *target)
{
    struct egress_rule *rule = target;
    int r = 0;
    rule->paths = (char **)room_for_limits(value, sizeof(*rule->paths), &r);
    return rule->paths ? value_list(value, read_path, rule) : r;
}

const struct field EGRESS_RULE_FIELDS[] = {
    {.name = "host", .read = read_host},
    {.name = "ports", .read = read_ports},
    {.name = "addresses", .read = read_addresses},
    {.name = "methods", .read = read_methods},
    {.name = "paths", .read = read_paths},
    {.name = "secrets", .read = read_secrets, .fields = SECRET_FIELDS},
    {.name = "meter"},
    {0},
};

/* A variable holds one placeholder, whichever rules name it. */
static int check_variable(const struct value *value, const struct egress *egress,
                          const struct secret_binding *binding)
{
    for (const struct egress_rule *rule = egress->rules; rule < egress->rules + egress->count; rule++)
        for (size_t i = 0; i < rule->secret_count; i++)
            if (string_equal(rule->secrets[i].variable, binding->variable) &&
                !string_equal(rule->secrets[i].name, binding->name))
                return refuse_value(
                    value, "the variable %s also stands for the secret \"%s\"; give each secret its own",
                    binding->variable, rule->secrets[i].name);
    return 0;
}

static int check_rule(const struct value *value, const struct egress *egress, const struct egress_rule *rule)
{
    bool has_host = rule->host.text[0];
    bool any_host = string_equal(rule->host.text, "*");
    if (!has_host && rule->address_count == 0)
        return refuse_value(value, "the rule has neither host nor addresses; add one, or remove the dash if "
                                   "these fields belong to the rule above");
    if (any_host && rule->address_count > 0)
        return refuse_value(
            value, "\"*\" is the public internet, and takes no addresses; give them a rule of their own");
    if ((any_host || !has_host) && rule->secret_count > 0)
        return refuse_value(value,
                            "a secret goes only to a named host; write the name of the service under `host`");
    int r = 0;
    for (size_t i = 0; i < rule->secret_count && r >= 0; i++)
        if (rule->secrets[i].variable[0])
            r = check_variable(value, egress, &rule->secrets[i]);
    return r;
}

static int read_rule(const struct value *item, void *target)
{
    struct egress *egress = target;
    struct egress_rule *rule = &egress->rules[egress->count++];
    rule->number = egress->count;
    rule->line = item->node->line;

    char path[sizeof("egress[1000]")];
    format_string(path, sizeof(path), "egress[%zu]", rule->number);
    struct value value = *item;
    value.path = path;
    if (item->node->kind == NODE_SCALAR && !after_prefix(item->node->text, "host:"))
        return refuse_value(&value, "a rule is only text; write it as `- host: api.example.com`");
    int r = value_fields(&value, EGRESS_RULE_FIELDS, rule);
    if (r < 0 || (r = check_rule(&value, egress, rule)) < 0 || rule->ports)
        return r;

    rule->ports = malloc(sizeof(DEFAULT_PORTS));
    if (!rule->ports)
        return out_of_memory(item);
    memcpy(rule->ports, DEFAULT_PORTS, sizeof(DEFAULT_PORTS));
    rule->port_count = COUNT_OF(DEFAULT_PORTS);
    return 0;
}

int value_egress(const struct value *value, struct egress *egress)
{
    if (value->node->kind == NODE_MAPPING)
        return refuse_value(value,
                            "found fields; start each rule with a dash, as in `- host: api.example.com`");
    int r = 0;
    egress->rules = room_for_items(value, sizeof(*egress->rules), EGRESS_RULES_MAX, &r);
    return egress->rules ? value_list(value, read_rule, egress) : r;
}
