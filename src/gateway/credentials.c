#include "gateway/credentials.h"

#include <ctype.h>
#include <openssl/evp.h>

#include "gateway/heads.h"

/* Each reference costs memory, and a search of the whole reply. */
enum {
    REFERENCES_MAX = 64,
    FILLED_SIZE_MAX = 64 * 1024,
};

/* Each service has its own name for one, and the request still works without a header that only sounds like
 * it. */
static const char *const CREDENTIAL_WORDS[] = {"auth",       "token",           "secret",  "password",
                                               "cookie",     "credential",      "api-key", "apikey",
                                               "access-key", "subscription-key"};

void append_base64(struct buffer *buffer, const char *text)
{
    size_t length = strlen(text);
    uint8_t *room = buffer_reserve(buffer, (length + 2) / 3 * 4);
    if (room)
        buffer_commit(buffer, (size_t)EVP_EncodeBlock(room, (const uint8_t *)text, (int)length));
}

void credentials_free(struct credentials *credentials)
{
    buffer_free(&credentials->headers);
    buffer_free(&credentials->reserved);
}

/* Some servers take '_' for '-'. */
static int fold(char letter)
{
    return letter == '_' ? '-' : tolower((uint8_t)letter);
}

/* Returns the rest of the text, or NULL. */
static const char *after_folded(const char *text, const char *prefix)
{
    for (; *prefix; text++, prefix++)
        if (fold(*text) != fold(*prefix))
            return NULL;
    return text;
}

static bool has_line_for(const struct buffer *lines, const char *name)
{
    for (const char *line = buffer_string(lines), *end; (end = strchr(line, '\n')); line = end + 1) {
        const char *rest = after_folded(line, name);
        if (rest && *rest == ':')
            return true;
    }
    return lines->failed;
}

static bool sounds_like_credential(const char *name)
{
    for (; *name; name++)
        for (size_t i = 0; i < COUNT_OF(CREDENTIAL_WORDS); i++)
            if (after_folded(name, CREDENTIAL_WORDS[i]))
                return true;
    return false;
}

bool credentials_displace(const struct credentials *credentials, const char *name)
{
    return (credentials->managed && sounds_like_credential(name)) ||
           has_line_for(&credentials->reserved, name) || has_line_for(&credentials->headers, name);
}

/* In the usual capitals, which some servers insist on. */
static void begin_header(struct buffer *headers, const char *name)
{
    for (const char *letter = name; *letter; letter++)
        buffer_printf(headers, "%c",
                      letter == name || letter[-1] == '-' ? toupper((uint8_t)*letter) : *letter);
    buffer_append_string(headers, ": ");
}

static void append_basic(struct buffer *buffer, const char *user, const char *password)
{
    autofree_buffer struct buffer pair = {0};
    buffer_printf(&pair, "%s:%s", user, password);
    append_base64(buffer, buffer_string(&pair));
    buffer->failed |= pair.failed;
}

static void guard(struct scrubber *scrubber, const struct secret_binding *binding, const char *value)
{
    scrubber_add(scrubber, value);
    if (binding->format[0])
        return;
    autofree_buffer struct buffer encoded = {0};
    append_basic(&encoded, binding->basic_user, value);
    scrubber_add_base64(scrubber, &encoded);
}

/* An echo may come back by another path than the one that its secret is bound to. */
static void guard_hosts_secrets(const struct tenant *tenant, const struct destination *destination,
                                struct credentials *credentials, struct scrubber *scrubber)
{
    for (const struct egress_rule *rule = NULL;
         (rule = egress_next_rule(egress_of(tenant), destination, rule));) {
        for (size_t i = 0; i < rule->secret_count; i++) {
            const char *value = vault_value(&tenant->gateway->vault, OPERATOR, rule->secrets[i].name);
            credentials->managed = true;
            buffer_printf(&credentials->reserved, "%s:\n", rule->secrets[i].header);
            if (value)
                guard(scrubber, &rule->secrets[i], value);
        }
    }
}

static bool add_operators(const struct tenant *tenant, const struct attempt *attempt,
                          const struct egress_rule *rule, bool over_tls, struct buffer *headers,
                          struct refusal *refusal)
{
    for (const struct secret_binding *binding = rule->secrets; binding < rule->secrets + rule->secret_count;
         binding++) {
        const char *value = vault_value(&tenant->gateway->vault, OPERATOR, binding->name);
        if (!value || !over_tls) {
            char field[sizeof(refusal->rule)];
            format_string(field, sizeof(field), "egress[%zu].secrets", rule->number);
            refusal_deny(refusal, tenant->policy->name, field, "%s needs the secret \"%s\", which %s",
                         destination_format(&attempt->destination).text, binding->name,
                         over_tls ? "is not set; `berm secret set` does that"
                                  : "is sent only over TLS; use https");
            return false;
        }
        const char *slot = strstr(binding->format, "{}");
        begin_header(headers, binding->header);
        if (slot) {
            buffer_printf(headers, "%.*s%s%s", (int)(slot - binding->format), binding->format, value,
                          slot + strlen("{}"));
        } else {
            buffer_append_string(headers, "Basic ");
            append_basic(headers, binding->basic_user, value);
        }
        buffer_append_string(headers, "\r\n");
    }
    return true;
}

/* Only the secrets of the sandbox's own key can be named. */
static bool fill_in(const struct tenant *tenant, const char *text, struct credentials *credentials,
                    struct scrubber *scrubber, struct refusal *refusal)
{
    struct buffer *headers = &credentials->headers;
    for (const char *reference; (reference = strstr(text, SECRET_REFERENCE_PREFIX));) {
        buffer_append(headers, text, (size_t)(reference - text));
        reference += strlen(SECRET_REFERENCE_PREFIX);
        size_t length = strcspn(reference, "}");
        char name[NAME_SIZE];
        bool fits = format_string(name, sizeof(name), "%.*s", (int)length, reference);
        for (char *letter = name; *letter; letter++)
            *letter = (char)tolower((uint8_t)*letter);
        const char *value =
            fits && reference[length] ? vault_value(&tenant->gateway->vault, tenant->key->name, name) : NULL;
        if (!value) {
            refusal_deny(refusal, NULL, "network.rules",
                         "a header rule names the secret \"%s\", which key \"%s\" does not have", name,
                         tenant->key->name);
            return false;
        }
        if (++credentials->references > REFERENCES_MAX || headers->length + strlen(value) > FILLED_SIZE_MAX) {
            refusal_deny(refusal, NULL, "network.rules",
                         "a header rule comes to more than %d secrets or %d KiB", REFERENCES_MAX,
                         FILLED_SIZE_MAX / 1024);
            return false;
        }
        buffer_append_string(headers, value);
        scrubber_add(scrubber, value);
        text = reference + length + 1;
    }
    buffer_append_string(headers, text);
    return true;
}

bool credentials_gather(const struct tenant *tenant, const struct attempt *attempt,
                        const struct egress_rule *rule, bool over_tls, struct credentials *credentials,
                        struct scrubber *scrubber, struct refusal *refusal)
{
    guard_hosts_secrets(tenant, &attempt->destination, credentials, scrubber);
    if (rule->secret_count > 0 &&
        !add_operators(tenant, attempt, rule, over_tls, &credentials->headers, refusal))
        return false;

    /* The key's header rules have no more say over the operator's credential than the guest has. */
    json_t *wanted =
        over_tls ? (json_t *)narrowing_headers(&tenant->narrowing, &attempt->destination.host) : NULL;
    const char *name;
    json_t *value;
    json_object_foreach (wanted, name, value) {
        if (credentials_displace(credentials, name) || is_gateways_header(name) ||
            (egress_rule_inspects(rule) && overrides_request(name)))
            continue;
        begin_header(&credentials->headers, name);
        if (!fill_in(tenant, json_string_value(value), credentials, scrubber, refusal))
            return false;
        buffer_append_string(&credentials->headers, "\r\n");
    }
    credentials->managed |= scrubber_is_active(scrubber);
    return true;
}
