#pragma once

#include <stdbool.h>

#include "base/error.h"

/* http[s]://HOST[:PORT][/PREFIX] */
struct server_url {
    char text[1024];     /* without a final slash */
    char authority[272]; /* HOST[:PORT], as written */
    char host[256];      /* without brackets */
    char port[6];
    char prefix[512];
    bool tls;
};

must_check int server_url_parse(const char *text, struct server_url *ret_url, struct error *err);

/* Whether it names this machine's loopback, or every address. */
bool server_url_is_loopback(const struct server_url *url);
