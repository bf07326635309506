#include "cli/server_url.h"

#include <arpa/inet.h>
#include <strings.h>

#include "base/text.h"

#define LETTERS_AND_DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789"

static bool split_authority(struct server_url *url)
{
    bool bracketed = url->authority[0] == '[';
    const char *host = url->authority + bracketed;
    size_t length = strspn(host, bracketed ? "0123456789abcdefABCDEF:." : LETTERS_AND_DIGITS "-_.");
    if (length == 0 || (bracketed && host[length] != ']') ||
        !format_string(url->host, sizeof(url->host), "%.*s", (int)length, host))
        return false;

    const char *rest = host + length + bracketed;
    uint64_t port = url->tls ? 443 : 80;
    if (*rest && (*rest != ':' || parse_unsigned(rest + 1, UINT16_MAX, &port) < 0 || port == 0))
        return false;
    return format_string(url->port, sizeof(url->port), "%u", (unsigned)port);
}

static bool split(const char *text, struct server_url *url)
{
    url->tls = after_prefix(text, "https://") != NULL;
    const char *authority = after_prefix(text, url->tls ? "https://" : "http://");
    if (!authority || strlen(text) >= sizeof(url->text))
        return false;

    const char *prefix = strchrnul(authority, '/');
    size_t prefix_length = strspn(prefix, LETTERS_AND_DIGITS "-_.~%/");
    if (prefix[prefix_length])
        return false;
    while (prefix_length > 0 && prefix[prefix_length - 1] == '/')
        prefix_length--;
    return format_string(url->text, sizeof(url->text), "%.*s", (int)(prefix + prefix_length - text), text) &&
           format_string(url->prefix, sizeof(url->prefix), "%.*s", (int)prefix_length, prefix) &&
           format_string(url->authority, sizeof(url->authority), "%.*s", (int)(prefix - authority),
                         authority) &&
           split_authority(url);
}

int server_url_parse(const char *text, struct server_url *ret_url, struct error *err)
{
    struct server_url url;
    if (!split(text, &url))
        return refuse(err, -EINVAL, "\"%.200s\" is not a server's URL, such as http://127.0.0.1:7411", text);
    *ret_url = url;
    return 0;
}

bool server_url_is_loopback(const struct server_url *url)
{
    struct in_addr v4;
    struct in6_addr v6;
    if (inet_pton(AF_INET, url->host, &v4) == 1)
        return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET || v4.s_addr == INADDR_ANY;
    if (inet_pton(AF_INET6, url->host, &v6) == 1)
        return IN6_IS_ADDR_LOOPBACK(&v6) || IN6_IS_ADDR_UNSPECIFIED(&v6);
    return strcasecmp(url->host, "localhost") == 0;
}
