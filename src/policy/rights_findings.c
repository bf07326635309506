#include "policy/rights_findings.h"

#include "policy/overlap.h"

static bool host_covers(const struct host_class *outer, const struct host_class *inner)
{
    if (inner->pattern)
        return outer->pattern && host_pattern_covers(outer->pattern, inner->pattern);
    return outer->pattern ? string_equal(outer->pattern->text, "*")
                          : address_range_covers(outer->range, inner->range);
}

static bool covers_but_for_ports(const struct finding *outer, const struct finding *inner)
{
    return outer->rule == inner->rule && outer->other == inner->other && outer->kind == inner->kind &&
           outer->index == inner->index && host_covers(&outer->host, &inner->host) &&
           (!outer->method || (inner->method && string_equal(outer->method, inner->method))) &&
           path_pattern_covers(outer->path, inner->path);
}

static bool covers(const struct finding *outer, const struct finding *inner)
{
    return outer->ports.first <= inner->ports.first && outer->ports.last >= inner->ports.last &&
           covers_but_for_ports(outer, inner);
}

size_t findings_add(struct buffer *findings, const struct finding *finding)
{
    struct finding *all = (struct finding *)findings->data;
    size_t count = findings->length / sizeof(*all), kept = 0;
    for (size_t i = 0; i < count; i++)
        if (covers(&all[i], finding))
            return count;
    for (size_t i = 0; i < count; i++)
        if (!covers(finding, &all[i]))
            all[kept++] = all[i];
    buffer_truncate(findings, kept * sizeof(*all));
    buffer_append(findings, finding, sizeof(*finding));
    return count;
}

/* Takes the findings that it words, by clearing their rule. Ports were found in rising order. */
static void append_ports(struct buffer *line, struct finding *first, const struct finding *end)
{
    struct finding wanted = *first;
    struct port_range run = first->ports;
    for (struct finding *next = first + 1; next <= end; next++) {
        if (next < end && !(covers_but_for_ports(&wanted, next) && covers_but_for_ports(next, &wanted)))
            continue;
        if (next < end)
            next->rule = NULL;
        if (next < end && next->ports.first == run.last + 1) {
            run.last = next->ports.last;
            continue;
        }
        buffer_printf(line, "%u", run.first);
        if (run.last > run.first)
            buffer_printf(line, "-%u", run.last);
        if (next == end)
            break;
        buffer_append_string(line, ",");
        run = next->ports;
    }
}

static void append_secret(struct buffer *line, const char *lead, const struct secret_binding *secret)
{
    buffer_printf(line, ", %s the secret %s in %s", lead, secret->name, secret->header);
    if (secret->basic_user[0])
        buffer_printf(line, " as the password of %s", secret->basic_user);
    else if (!string_equal(secret->format, "{}"))
        buffer_printf(line, " as \"%s\"", secret->format);
}

static void append_condition(struct buffer *line, const struct finding *finding)
{
    const struct egress_rule *rule = finding->rule;
    switch (finding->kind) {
    case FOUND_CONNECTION:
    case FOUND_REQUEST:
        for (size_t i = 0; finding->host.pattern && i < rule->address_count; i++)
            buffer_printf(line, "%s%s", i == 0 ? ", at " : " or ",
                          address_range_format(&rule->addresses[i]).text);
        if (finding->kind == FOUND_CONNECTION && finding->other && egress_rule_inspects(finding->other))
            buffer_append_string(line, ", without inspection");
        break;
    case FOUND_ADDRESS:
        buffer_printf(line, ", at %s",
                      rule->address_count > 0 ? address_range_format(&rule->addresses[finding->index]).text
                                              : "any public address");
        break;
    case FOUND_SECRET:
        append_secret(line, "with", &rule->secrets[finding->index]);
        break;
    case FOUND_WITHOUT_SECRET:
        append_secret(line, "with the guest's own credentials in place of",
                      &finding->other->secrets[finding->index]);
        break;
    case FOUND_OWN_CREDENTIALS:
        buffer_append_string(line, ", with the guest's own credentials");
        break;
    }
}

void findings_report(struct buffer *findings, struct rights_report *report)
{
    struct finding *all = (struct finding *)findings->data;
    size_t count = findings->length / sizeof(*all);
    for (size_t i = 0; i < count; i++) {
        struct finding *finding = &all[i];
        if (!finding->rule)
            continue;
        autofree_buffer struct buffer line = {0};
        if (finding->kind == FOUND_CONNECTION)
            buffer_append_string(&line, "any traffic to ");
        else
            buffer_printf(&line, "%s %s on ", finding->method ? finding->method : "any method",
                          string_equal(finding->path, "*") ? "with any path" : finding->path);
        buffer_printf(&line, "%s port ",
                      finding->host.pattern ? finding->host.pattern->text
                                            : address_range_format(finding->host.range).text);
        append_ports(&line, finding, all + count);
        append_condition(&line, finding);

        char field[sizeof("egress[1000]")];
        format_string(field, sizeof(field), "egress[%zu]", finding->rule->number);
        if (line.failed)
            rights_report_fail(report);
        rights_report_add(report, field, "%s", buffer_string(&line));
    }
}
