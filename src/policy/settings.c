#include "policy/settings.h"

#include <arpa/inet.h>
#include <strings.h>

#include "base/text.h"
#include "policy/letters.h"
#include "policy/mistake.h"
#include "policy/schema.h"

enum {
    DEFAULT_PORT = 7411,
    DNS_PORT = 53,
};

static const uint64_t MIN_FREE_DISK_DEFAULT = 1ULL << 30;
static const uint64_t MIN_FREE_DISK_MAX = 4ULL << 40;

static struct listen_address address_from(const void *socket_address, socklen_t size)
{
    struct listen_address address = {.size = size};
    memcpy(&address.socket_address, socket_address, size);
    return address;
}

static struct sockaddr_in loopback(uint16_t port)
{
    return (struct sockaddr_in){
        .sin_family = AF_INET, .sin_port = htons(port), .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
}

static int refuse_address(const char *text, const char *problem, struct error *err)
{
    return refuse(err, -EINVAL, "%s %s; write an address and a port, such as 127.0.0.1:7411 or [::1]:7411",
                  excerpt_of(text).text, problem);
}

int listen_address_parse(const char *text, struct listen_address *ret_address, struct error *err)
{
    const char *colon = strrchr(text, ':');
    if (strstr(text, "://"))
        return refuse_address(text, "is a URL", err);
    if (!colon || colon == text || strchr(colon, ']'))
        return refuse_address(text, "lacks either the address or the port", err);
    uint64_t port;
    if (parse_unsigned(colon + 1, UINT16_MAX, &port) < 0)
        return refuse_address(text, "has no port from 0 to 65535", err);

    bool bracketed = text[0] == '[' && colon[-1] == ']';
    autofree char *host = strndup(text + bracketed, (size_t)(colon - text) - (bracketed ? 2 : 0));
    if (!host)
        return fail(err, -ENOMEM, "read the address to listen on");

    struct sockaddr_in v4 = loopback((uint16_t)port);
    struct sockaddr_in6 v6 = {.sin6_family = AF_INET6, .sin6_port = v4.sin_port};
    if (bracketed && inet_pton(AF_INET6, host, &v6.sin6_addr) == 1)
        *ret_address = address_from(&v6, sizeof(v6));
    else if (!bracketed &&
             (strcasecmp(host, "localhost") == 0 || inet_pton(AF_INET, host, &v4.sin_addr) == 1))
        *ret_address = address_from(&v4, sizeof(v4));
    else
        return refuse_address(text, "does not start with an IP address or localhost", err);
    return 0;
}

struct settings settings_default(void)
{
    struct sockaddr_in address = loopback(DEFAULT_PORT);
    return (struct settings){
        .listen = address_from(&address, sizeof(address)),
        .min_free_disk_bytes = MIN_FREE_DISK_DEFAULT,
    };
}

static int read_listen(const struct value *value, void *target)
{
    struct settings *settings = target;
    const char *text;
    int r = value_text(value, &text);
    if (r < 0)
        return r;
    r = listen_address_parse(text, &settings->listen, value->err);
    if (r < 0)
        value_add_context(value);
    return r;
}

static int read_min_free_disk(const struct value *value, void *target)
{
    struct settings *settings = target;
    return value_size(value, 0, MIN_FREE_DISK_MAX, &settings->min_free_disk_bytes);
}

static int read_absolute_path(const struct value *value, char ret_path[PATH_MAX])
{
    int r = value_line(value, ret_path, PATH_MAX);
    if (r >= 0 && ret_path[0] != '/')
        return refuse_value(value, "not an absolute path; write the file's whole path, starting with /");
    return r;
}

static int read_certificate(const struct value *value, void *target)
{
    struct tls_settings *tls = target;
    return read_absolute_path(value, tls->certificate);
}

static int read_key(const struct value *value, void *target)
{
    struct tls_settings *tls = target;
    return read_absolute_path(value, tls->key);
}

static const struct field TLS_FIELDS[] = {
    {.name = "certificate", .read = read_certificate},
    {.name = "key", .read = read_key},
    {0},
};

static int read_tls(const struct value *value, void *target)
{
    struct tls_settings *tls = &((struct settings *)target)->tls;
    int r = value_fields(value, TLS_FIELDS, tls);
    if (r >= 0 && !(tls->certificate[0] && tls->key[0]))
        return refuse_value(value, "the %s is missing; set both certificate and key",
                            tls->certificate[0] ? "key" : "certificate");
    return r;
}

static int read_dns_server(const struct value *value, void *target)
{
    struct upstream_settings *upstream = target;
    if (value->node->kind != NODE_SCALAR)
        return refuse_value(value, "YAML does not read this item as text; put the address in quotes");
    const char *text = value->node->text;
    struct destination server = {0};
    if ((host_parse(text, strlen(text), &server.host) < 0 &&
         authority_parse(text, &server.host, &server.port) < 0) ||
        !server.host.is_address)
        return refuse_value(
            value, "%s is not an address; write one such as 10.0.0.2, 10.0.0.2:5353 or \"[fd00::2]:53\"",
            excerpt_of(text).text);
    if (upstream->dns_count == UPSTREAM_DNS_MAX)
        return refuse_value(value, "more than %d servers; remove some", UPSTREAM_DNS_MAX);
    if (server.port == 0)
        server.port = DNS_PORT;
    upstream->dns[upstream->dns_count++] = server;
    return 0;
}

static int read_dns(const struct value *value, void *target)
{
    int r = value_list(value, read_dns_server, target);
    if (r >= 0 && value_item_count(value) == 0)
        return refuse_value(value, "no server is listed; list one, or remove the line to use the host's");
    return r;
}

static int read_ca_file(const struct value *value, void *target)
{
    struct upstream_settings *upstream = target;
    return read_absolute_path(value, upstream->ca_file);
}

static int read_proxy(const struct value *value, void *target)
{
    struct destination *proxy = &((struct upstream_settings *)target)->proxy;
    char url[HOST_SIZE + sizeof("http://.:65535/")];
    int r = value_line(value, url, sizeof(url));
    if (r < 0)
        return r;
    if (strchr(url, '@'))
        return refuse_value(value, "the URL holds a credential; store USER:PASSWORD with `berm secret set`, "
                                   "and name that secret in proxy_secret");
    lower_case(url);
    size_t length = strlen(url);
    if (length > 0 && url[length - 1] == '/')
        url[length - 1] = 0;
    const char *authority = after_prefix(url, "http://");
    if (!authority || authority_parse(authority, &proxy->host, &proxy->port) < 0 || proxy->port == 0)
        return refuse_value(
            value,
            "%s is not an HTTP proxy's URL with a port; write one such as http://proxy.example.com:3128",
            excerpt_of(value->node->text).text);
    return 0;
}

static int read_proxy_secret(const struct value *value, void *target)
{
    struct upstream_settings *upstream = target;
    return value_secret_name(value, upstream->proxy_secret);
}

static int read_proxy_resolves(const struct value *value, void *target)
{
    struct upstream_settings *upstream = target;
    return value_boolean(value, &upstream->proxy_resolves);
}

static const struct field UPSTREAM_FIELDS[] = {
    {.name = "dns", .read = read_dns},
    {.name = "ca_file", .read = read_ca_file},
    {.name = "proxy", .read = read_proxy},
    {.name = "proxy_secret", .read = read_proxy_secret},
    {.name = "proxy_resolves", .read = read_proxy_resolves},
    {0},
};

static int read_upstream(const struct value *value, void *target)
{
    struct upstream_settings *upstream = &((struct settings *)target)->upstream;
    int r = value_fields(value, UPSTREAM_FIELDS, upstream);
    if (r >= 0 && upstream->proxy.port == 0 && (upstream->proxy_secret[0] || upstream->proxy_resolves))
        return refuse_value(value, "%s is set without a proxy; add `proxy: http://HOST:PORT`, or remove it",
                            upstream->proxy_secret[0] ? "proxy_secret" : "proxy_resolves");
    return r;
}

static const struct field SETTINGS_FIELDS[] = {
    {.name = "version", .read = value_version},
    {.name = "listen", .read = read_listen},
    {.name = "min_free_disk", .read = read_min_free_disk},
    {.name = "tls", .read = read_tls, .fields = TLS_FIELDS},
    {.name = "upstream", .read = read_upstream, .fields = UPSTREAM_FIELDS},
    {.name = "prices"},
    {.name = "runtimes"},
    {.name = "mount_roots"},
    {.name = "microvm"},
    {.name = "pools"},
    {0},
};

int settings_parse(const char *file_name, const void *text, size_t size, struct settings *ret_settings,
                   struct error *err)
{
    struct settings settings = settings_default();
    int r = schema_read(file_name, text, size, SETTINGS_FIELDS, &settings, err);
    if (r < 0)
        return r;
    *ret_settings = settings;
    return 0;
}
