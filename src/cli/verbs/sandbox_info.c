#include "cli/api.h"
#include "cli/print.h"
#include "cli/verb.h"
#include "policy/units.h"

static uint64_t limit_of(const json_t *limits, const char *name)
{
    return (uint64_t)json_integer_value(json_object_get(limits, name));
}

static void append_field(struct buffer *text, const char *label, const json_t *value)
{
    buffer_printf(text, "%-12s", label);
    append_value(text, value);
    buffer_append_string(text, "\n");
}

static void describe(struct buffer *text, const json_t *sandbox)
{
    static const char *const plain[] = {"id",   "state",      "key",      "policy",   "image",
                                        "tier", "created_at", "deadline", "ended_at", "metadata"};
    for (size_t i = 0; i < COUNT_OF(plain); i++)
        append_field(text, plain[i], json_object_get(sandbox, plain[i]));

    const json_t *limits = json_object_get(sandbox, "limits");
    append_field(text, "cpus", json_object_get(limits, "cpus"));
    buffer_printf(text, "%-12s%s\n", "memory", size_format(limit_of(limits, "memory_bytes")).text);
    buffer_printf(text, "%-12s%s\n", "disk", size_format(limit_of(limits, "disk_bytes")).text);
    append_field(text, "processes", json_object_get(limits, "processes"));
    buffer_printf(text, "%-12s%s\n", "lifetime", duration_format(limit_of(limits, "lifetime_ms")).text);
    append_field(text, "reason", json_object_get(json_object_get(sandbox, "reason"), "message"));
    const json_t *denials = json_object_get(sandbox, "denials");
    for (size_t i = 0; i < json_array_size(denials); i++)
        append_field(text, "denial",
                     json_object_get(json_object_get(json_array_get(denials, i), "reason"), "message"));
}

static int info(const struct options *options, struct error *err)
{
    autoclose_api struct api api = API_UNOPENED;
    autojson json_t *sandbox = NULL;
    int r = api_open(&api, err);
    if (r >= 0)
        r = api_call(&api, "GET", api_path("/sandboxes/%s", options->operands.items[0]).text, NULL, &sandbox,
                     err);
    if (r < 0)
        return r;
    if (option_given(options, OPTION_JSON))
        return print_json(sandbox, err);
    autofree_buffer struct buffer text = {0};
    describe(&text, sandbox);
    return print_text(&text, err);
}

const struct verb VERB_SANDBOX_INFO = {
    .group = "sandbox",
    .name = "info",
    .summary = "Show a sandbox's state and limits, and why it ended if it has",
    .usage = "ID [--json]",
    .help = "Example:\n"
            "  berm sandbox info \"$id\" --json | jq .reason\n",
    .syntax = {.options = OPTION_JSON, SANDBOX_OPERAND, .operands_max = 1},
    .run = info,
};
