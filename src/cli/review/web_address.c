#include "cli/review/web_address.h"

#include <ctype.h>
#include <strings.h>

enum {
    TOKEN_LENGTH_MIN = 16
};

int web_address_parse(const char *text, struct web_address *ret_address)
{
    struct web_address address = {.tls = strncasecmp(text, "https://", strlen("https://")) == 0};
    if (!address.tls && strncasecmp(text, "http://", strlen("http://")) != 0)
        return -EINVAL;
    const char *start = text + strlen(address.tls ? "https://" : "http://");
    const char *path = start + strcspn(start, "/?#");
    const char *at = memrchr(start, '@', (size_t)(path - start));
    address.had_user = at != NULL;
    start = at ? at + 1 : start;

    char authority[HOST_SIZE + sizeof(".:65535")];
    struct destination *destination = &address.destination;
    size_t path_length = strcspn(path, "?#");
    if (!format_string(authority, sizeof(authority), "%.*s", (int)(path - start), start) ||
        authority_parse(authority, &destination->host, &destination->port) < 0 ||
        !format_string(address.path, sizeof(address.path), "%s%.*s", path_length > 0 ? "" : "/",
                       (int)path_length, path))
        return -EINVAL;
    for (const char *letter = address.path; *letter; letter++)
        if (!isgraph((uint8_t)*letter))
            return -EINVAL;
    if (destination->port == 0)
        destination->port = address.tls ? 443 : 80;
    address.had_query = path[path_length] == '?';
    *ret_address = address;
    return 0;
}

/* Names of repositories are words in lower case. npm itself puts stars in place of what it takes for a token.
 */
static bool looks_like_token(const char *segment, size_t length)
{
    size_t odd = 0;
    for (size_t i = 0; i < length; i++)
        odd += isdigit((uint8_t)segment[i]) || isupper((uint8_t)segment[i]);
    return (length >= TOKEN_LENGTH_MIN && odd > 1) || memchr(segment, '*', length) ||
           memchr(segment, ':', length) || (segment[0] != '@' && memchr(segment, '@', length));
}

bool append_web_address(struct buffer *text, const struct web_address *address)
{
    const struct destination *destination = &address->destination;
    bool brackets = strchr(destination->host.text, ':'), hidden = false;
    buffer_printf(text, "%s://%s%s%s", address->tls ? "https" : "http", brackets ? "[" : "",
                  destination->host.text, brackets ? "]" : "");
    if (destination->port != (address->tls ? 443 : 80))
        buffer_printf(text, ":%u", destination->port);
    for (const char *slash = address->path; *slash;) {
        size_t length = strcspn(slash + 1, "/");
        bool token = looks_like_token(slash + 1, length);
        buffer_printf(text, "/%.*s", token ? 3 : (int)length, token ? "..." : slash + 1);
        hidden |= token;
        slash += 1 + length;
    }
    return hidden;
}
