/* The first line is a host or an authority, the second a path pattern, and the rest a request's target. */
#include <fnmatch.h>

#include "policy/egress.h"
#include "policy/path_pattern.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void require(bool condition)
{
    if (!condition)
        abort();
}

/* What is shown must read back as the same value. */
static void check_host(const struct host *host)
{
    struct host again;
    require(host_parse(host->text, strlen(host->text), &again) == 0);
    require(string_equal(again.text, host->text) && again.is_address == host->is_address);
    require(!host->text[strspn(host->text, "abcdefghijklmnopqrstuvwxyz0123456789-_.:")]);
}

static void check_place(const char *text)
{
    struct host host;
    uint16_t port;
    struct error err;
    if (authority_parse(text, &host, &port) >= 0)
        check_host(&host);

    struct host_pattern pattern;
    if (host_pattern_parse(text, &pattern, &err) >= 0)
        require(host_pattern_covers(&pattern, &pattern) &&
                host_pattern_parse(pattern.text, &pattern, &err) == 0);

    struct address_range range;
    struct address_range again;
    if (address_range_parse(text, &range, &err) < 0)
        return;
    require(address_range_parse(address_range_format(&range).text, &again, &err) == 0);
    require(again.prefix_length == range.prefix_length && address_range_contains(&again, &range.first));
    require(!address_is_public(&range.first) || address_range_may_be_public(&range));
}

static void check_request(char *pattern, const char *target)
{
    struct error err;
    if (path_pattern_check(pattern, &err) < 0)
        return;
    struct egress_rule rule = {.number = 1,
                               .host = {"a.test"},
                               .ports = &(struct port_range){443, 443},
                               .port_count = 1,
                               .paths = &pattern,
                               .path_count = 1};
    struct egress egress = {&rule, 1};
    struct destination destination = {.host.text = "a.test", .port = 443};
    if (!egress_decide(&egress, &destination, "GET", target)) {
        struct egress_refusal refusal = egress_explain_refusal(&egress, &destination, "GET", target);
        require(string_equal(refusal.rule, "egress[1].paths") && !strpbrk(refusal.cause, "\r\n\x1b"));
        return;
    }
    autofree char *path = strndup(target, strcspn(target, "?"));
    require(!strstr(path, "/../") && !strcasestr(path, "/%2e%2e/"));
    require(strchr(pattern, '[') || fnmatch(pattern, path, FNM_NOESCAPE) == 0);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct host host;
    if (host_parse((const char *)data, size, &host) >= 0)
        check_host(&host);

    autofree char *text = strndup((const char *)data, size);
    char *rest = text;
    check_place(strsep(&rest, "\n"));
    char *pattern = strsep(&rest, "\n");
    if (rest)
        check_request(pattern, rest);
    return 0;
}
