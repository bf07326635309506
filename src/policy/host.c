#include "policy/host.h"

#include "base/text.h"
#include "policy/letters.h"
#include "policy/mistake.h"

enum {
    LABEL_LENGTH_MAX = 63
};

#define DIGITS "0123456789"

/* Resolvers read 0x7f.1 and 2130706433 as addresses. */
static bool is_number(const char *label)
{
    const char *hex = after_prefix(label, "0x");
    return hex ? !hex[strspn(hex, DIGITS "abcdef")] : !label[strspn(label, DIGITS)];
}

static bool is_host_name(const char *name)
{
    for (const char *label = name;;) {
        size_t length = strspn(label, "abcdefghijklmnopqrstuvwxyz" DIGITS "-_");
        if (length == 0 || length > LABEL_LENGTH_MAX)
            return false;
        if (label[length] != '.')
            return !label[length] && !is_number(label);
        label += length + 1;
    }
}

struct host host_of_address(const struct address *address)
{
    struct host host = {.is_address = true, .address = *address};
    copy_string(host.text, sizeof(host.text), address_format(address).text);
    return host;
}

int host_parse(const char *text, size_t length, struct host *ret_host)
{
    bool final_dot = length > 0 && text[length - 1] == '.';
    length -= final_dot;
    if (length == 0 || length > HOST_NAME_LENGTH_MAX || memchr(text, 0, length))
        return -EINVAL;
    struct host host = {0};
    memcpy(host.text, text, length);
    lower_case(host.text);

    struct address address;
    if (is_host_name(host.text))
        *ret_host = host;
    else if (!final_dot && address_parse(host.text, &address) >= 0)
        *ret_host = host_of_address(&address);
    else
        return -EINVAL;
    return 0;
}

int authority_parse(const char *text, struct host *ret_host, uint16_t *ret_port)
{
    bool bracketed = text[0] == '[';
    const char *start = text + bracketed;
    size_t length = strcspn(start, bracketed ? "]" : ":");
    if (bracketed && (!start[length] || !memchr(start, ':', length)))
        return -EINVAL;

    const char *rest = start + length + bracketed;
    uint64_t port = 0;
    if (*rest && (*rest != ':' || parse_unsigned(rest + 1, UINT16_MAX, &port) < 0 || port == 0))
        return -EINVAL;
    int r = host_parse(start, length, ret_host);
    if (r < 0)
        return r;
    *ret_port = (uint16_t)port;
    return 0;
}

static int refuse_pattern(const char *text, struct error *err)
{
    struct excerpt shown = excerpt_of(text);
    const char *scheme_end = strstr(text, "://");
    const char *start = scheme_end ? scheme_end + strlen("://") : text;
    const char *wildcard = after_prefix(start, "*.") ? "*." : "";
    start += strlen(wildcard);
    char authority[HOST_SIZE + sizeof(":65535")];
    size_t length = strcspn(start, "/?#");
    struct host host;
    uint16_t port = 0;
    bool has_host = format_string(authority, sizeof(authority), "%.*s", (int)length, start) &&
                    authority_parse(authority, &host, &port) >= 0;

    /* What comes before the @ may be a password, so it is not repeated. */
    if (strchr(text, '@'))
        return refuse(err, -EINVAL, "a host has no user or password; write only the name that follows the @");
    struct address_range range;
    if (address_range_parse(text, &range, err) >= 0)
        return refuse(err, -EINVAL, "%s is an address, not a name; write `addresses: [\"%s\"]` instead",
                      shown.text, address_range_format(&range).text);
    if (has_host && host.is_address)
        return refuse(err, -EINVAL, "%s holds an address, not a name; write `addresses: [\"%s\"]` instead%s",
                      shown.text, host.text, port ? ", and put the port under `ports`" : "");
    if (has_host && (scheme_end || start[length]))
        return refuse(
            err, -EINVAL,
            "%s is a URL; write only \"%s%s\", and put any port under `ports` and any path under `paths`",
            shown.text, wildcard, host.text);
    if (has_host && port)
        return refuse(err, -EINVAL, "%s has a port; write only \"%s%s\", and add `ports: [%u]`", shown.text,
                      wildcard, host.text, port);
    if (strchr(start, '*') || text[0] == '.')
        return refuse(err, -EINVAL,
                      "%s is not a valid wildcard; write * as the whole first label, as in \"*.example.com\"",
                      shown.text);
    if (strpbrk(text, " ,;"))
        return refuse(err, -EINVAL, "%s is not one host name; give each host an item of its own", shown.text);
    return refuse(err, -EINVAL,
                  "%s is not a host name; write one such as api.example.com, with an international name in "
                  "its xn-- form",
                  shown.text);
}

int host_pattern_parse(const char *text, struct host_pattern *ret_pattern, struct error *err)
{
    struct host_pattern pattern = {"*"};
    const char *wildcard = after_prefix(text, "*.") ? "*." : "";
    const char *name = text + strlen(wildcard);
    struct host host;
    if (!string_equal(text, "*") &&
        (host_parse(name, strlen(name), &host) < 0 || host.is_address ||
         !format_string(pattern.text, sizeof(pattern.text), "%s%s", wildcard, host.text)))
        return refuse_pattern(text, err);
    *ret_pattern = pattern;
    return 0;
}

/* An upstream proxy that resolves names would lead these into its own network, where no address is checked.
 */
static bool is_local_name(const char *name)
{
    static const char *const endings[] = {".internal", ".local", ".localdomain", ".localhost"};
    const char *ending = strrchr(name, '.');
    for (size_t i = 0; ending && i < COUNT_OF(endings); i++)
        if (string_equal(ending, endings[i]))
            return true;
    return !ending;
}

/* `name` may itself start with "*.". */
static bool matches_name(const char *pattern, const char *name)
{
    if (pattern[0] != '*')
        return pattern[0] && string_equal(pattern, name);
    const char *suffix = pattern + 1;
    if (!*suffix)
        return !is_local_name(name);
    size_t length = strlen(name);
    return length > strlen(suffix) && string_equal(name + length - strlen(suffix), suffix);
}

bool host_pattern_matches(const struct host_pattern *pattern, const struct host *host)
{
    return host->is_address ? string_equal(pattern->text, "*") : matches_name(pattern->text, host->text);
}

bool host_pattern_covers(const struct host_pattern *outer, const struct host_pattern *inner)
{
    return string_equal(outer->text, inner->text) || matches_name(outer->text, inner->text);
}
