#include "policy/policy.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static bool at_most(const struct limits *a, const struct limits *b)
{
    return a->millicpus <= b->millicpus && a->processes <= b->processes &&
           a->memory_bytes <= b->memory_bytes && a->disk_bytes <= b->disk_bytes &&
           a->lifetime_ms <= b->lifetime_ms;
}

static bool is_sound(const struct egress_rule *rule)
{
    bool named = rule->host.text[0] && !string_equal(rule->host.text, "*");
    for (size_t i = 0; i < rule->secret_count; i++) {
        const struct secret_binding *binding = &rule->secrets[i];
        if (!named || !is_valid_name(binding->name) || !is_settable_header(binding->header) ||
            strpbrk(binding->format, "\r\n") || !strstr(binding->format, "{}") == !binding->basic_user[0])
            return false;
    }
    return rule->port_count > 0 && (rule->host.text[0] || rule->address_count > 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree_policy struct policy policy = {0};
    struct error err;
    if (policy_parse("p.yaml", data, size, &policy, &err) < 0) {
        if (!after_prefix(err.message, "p.yaml:") || !strstr(err.message, "; ") ||
            strpbrk(err.message, "\n\x1b"))
            abort();
        return 0;
    }
    if (!at_most(&LIMITS_MIN, &policy.limits) || !at_most(&policy.limits, &LIMITS_MAX))
        abort();
    for (size_t i = 0; i < policy.image_count; i++)
        if (!is_valid_name(policy.images[i]))
            abort();
    for (size_t i = 0; i < policy.egress.count; i++)
        if (!is_sound(&policy.egress.rules[i]))
            abort();
    return 0;
}
