#include "policy/settings.h"

#include <arpa/inet.h>
#include <strings.h>

#include "base/text.h"
#include "policy/mistake.h"
#include "policy/schema.h"

enum {
    DEFAULT_PORT = 7411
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

static const struct field SETTINGS_FIELDS[] = {
    {.name = "version", .read = value_version},
    {.name = "listen", .read = read_listen},
    {.name = "min_free_disk", .read = read_min_free_disk},
    {.name = "tls"},
    {.name = "prices"},
    {.name = "runtimes"},
    {.name = "mount_roots"},
    {.name = "upstream"},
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
