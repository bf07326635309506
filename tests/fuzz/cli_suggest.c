/* The input is a policy, a NUL, and then lines: each a URL that a sandbox was denied, and a tool's answer. */
#include "cli/review/amend.h"
#include "cli/review/sources.h"
#include "cli/review/unified_diff.h"
#include "policy/rights.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void take_line(const char *line, json_t *events)
{
    for (size_t i = 0; i < PACKAGE_TOOL_COUNT; i++) {
        struct source source;
        autofree char *copy = strdup(line);
        autofree_buffer struct buffer shown = {0};
        if (PACKAGE_TOOLS[i].read_line(copy, &source) > 0)
            (void)append_web_address(&shown, &source.address);
        if (strpbrk(buffer_string(&shown), " \n\x1b?#"))
            abort();
    }
    struct web_address url;
    if (web_address_parse(line, &url) < 0)
        return;
    json_t *event =
        json_pack("{ss s{ss si ss* ss ss* s{ss}}}", "type", "egress.denied", "detail", "host",
                  url.destination.host.text, "port", url.destination.port, "method", url.tls ? "GET" : NULL,
                  "path", url.path, "address", url.had_query ? "10.0.0.1" : NULL, "reason", "rule", "egress");
    if (json_array_append_new(events, event) < 0)
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct error err;
    autofree_policy_file struct policy_file file = {0}, amended = {0};
    autofree_buffer struct buffer lines = {0}, diff = {0};
    autojson json_t *events = json_array();
    size_t length = strnlen((const char *)data, size);
    buffer_append(&file.text, data, length);
    if (length < size)
        buffer_append(&lines, data + length + 1, size - length - 1);
    for (char *rest = (char *)lines.data, *line; (line = strsep(&rest, "\n"));)
        take_line(line, events);
    if (policy_parse("p.yaml", file.text.data, file.text.length, &file.policy, &err) < 0)
        return 0;

    autofree_proposal struct proposal proposal = proposal_begin(&file.policy.egress);
    proposal_grant_denials(&proposal, events);
    size_t first_count = json_array_size(proposal.first),
           added = first_count + json_array_size(proposal.last);
    if (added == 0 || policy_amend(&file, &proposal, &amended, &err) < 0)
        return 0;
    append_unified_diff(&diff, "p.yaml", buffer_string(&file.text), buffer_string(&amended.text));

    const struct egress *egress = &amended.policy.egress;
    for (size_t i = first_count + file.policy.egress.count; i < egress->count; i++) {
        const struct egress_rule *rule = &egress->rules[i];
        if (strchr(rule->host.text, '*') || rule->secret_count > 0)
            abort();
        for (size_t j = 0; j < rule->path_count; j++)
            if (strchr(rule->paths[j], '*'))
                abort();
    }
    const struct buffer filter = {0};
    autojson json_t *changes =
        rights_compare(&(struct rights){&file.policy, &filter}, &(struct rights){&amended.policy, &filter});
    if (!changes || (added > first_count && !rights_widen(changes)))
        abort();
    return 0;
}
