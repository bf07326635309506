#include <ctype.h>

#include "cli/print.h"
#include "cli/review/policy_file.h"
#include "cli/review/web_address.h"
#include "cli/verbs/policy.h"

struct verdict {
    const struct egress_rule *rule; /* that matched, or NULL */
    bool allowed, inspected;
    struct egress_refusal reason;
};

static int read_method(const char *text, char *method, size_t size, struct error *err)
{
    bool valid = *text && copy_string(method, size, text);
    for (char *letter = method; valid && *letter; letter++) {
        valid = isalpha((uint8_t)*letter) || *letter == '-';
        *letter = (char)toupper((uint8_t)*letter);
    }
    return valid ? 0 : refuse(err, -EINVAL, "the second argument must be a method, such as GET");
}

static struct verdict judge(const struct egress *egress, const char *method, const struct web_address *url)
{
    const struct destination *destination = &url->destination;
    struct verdict verdict = {.rule = egress_decide(egress, destination, method, url->path)};
    const struct egress_rule *first = egress_next_rule(egress, destination, NULL);
    verdict.inspected = first && egress_rule_inspects(first);
    if (!verdict.rule) {
        verdict.reason = egress_explain_refusal(egress, destination, method, url->path);
        return verdict;
    }
    verdict.allowed = url->tls || verdict.rule->secret_count == 0;
    format_string(verdict.reason.rule, sizeof(verdict.reason.rule), "egress[%zu]%s", verdict.rule->number,
                  verdict.allowed ? "" : ".secrets");
    if (!verdict.allowed)
        format_string(verdict.reason.cause, sizeof(verdict.reason.cause),
                      "%s needs the secret \"%s\", which is sent only over TLS; use https",
                      destination->host.text, verdict.rule->secrets[0].name);
    return verdict;
}

static int print_verdict(const struct verdict *verdict, const char *path, struct error *err)
{
    const struct egress_rule *rule = verdict->rule;
    autofree_buffer struct buffer text = {0};
    buffer_printf(&text, "%s by %s", verdict->allowed ? "allowed" : "denied", verdict->reason.rule);
    if (!verdict->allowed) {
        buffer_printf(&text, ": %s\n", verdict->reason.cause);
        return print_text(&text, err);
    }
    buffer_append_string(&text, " (");
    append_printable(&text, path);
    buffer_printf(&text, ":%zu)\n  addresses  %s", rule->line,
                  rule->address_count > 0 ? "" : "any that is public");
    for (size_t i = 0; i < rule->address_count; i++)
        buffer_printf(&text, "%s%s", i > 0 ? ", " : "", address_range_format(&rule->addresses[i]).text);
    buffer_printf(&text, "\n  inspected  %s\n", verdict->inspected ? "yes" : "no");
    for (size_t i = 0; i < rule->secret_count; i++)
        buffer_printf(&text, "  secret     %s, in %s\n", rule->secrets[i].name, rule->secrets[i].header);
    return print_text(&text, err);
}

static int print_verdict_as_json(const struct verdict *verdict, struct error *err)
{
    const struct egress_rule *rule = verdict->allowed ? verdict->rule : NULL;
    autojson json_t *addresses = json_array(), *secrets = json_array();
    bool failed = false;
    for (size_t i = 0; rule && i < rule->address_count; i++)
        failed |=
            json_array_append_new(addresses, json_string(address_range_format(&rule->addresses[i]).text)) < 0;
    for (size_t i = 0; rule && i < rule->secret_count; i++)
        failed |= json_array_append_new(secrets, json_string(rule->secrets[i].name)) < 0;
    autojson json_t *object =
        json_pack("{sb ss so? so? sb sO sO}", "allowed", verdict->allowed, "rule", verdict->reason.rule,
                  "line", rule ? json_integer((json_int_t)rule->line) : NULL, "cause",
                  rule ? NULL : json_lossy_string(verdict->reason.cause), "inspected", verdict->inspected,
                  "addresses", addresses, "secrets", secrets);
    return print_json(failed ? NULL : object, err);
}

int policy_explain(const struct options *options, struct error *err)
{
    char method[32];
    struct web_address url;
    autofree_policy_file struct policy_file file = {0};
    int r = read_method(options->operands.items[1], method, sizeof(method), err);
    if (r < 0)
        return r;
    /* It is not repeated, as it may hold a password. */
    if (web_address_parse(options->operands.items[2], &url) < 0)
        return refuse(err, -EINVAL,
                      "the third argument must be a URL as a client sends it, such as "
                      "https://api.example.com/v1/items");
    r = policy_file_load(options->operands.items[0], &file, err);
    if (r < 0)
        return r;
    struct verdict verdict = judge(&file.policy.egress, method, &url);
    r = option_given(options, OPTION_JSON) ? print_verdict_as_json(&verdict, err)
                                           : print_verdict(&verdict, file.path, err);
    return r < 0 ? r : !verdict.allowed;
}
