/* http[s]://[USER:PASSWORD@]HOST[:PORT][/PATH][?QUERY][#FRAGMENT], without the parts that may be credentials.
 */
#pragma once

#include "policy/egress.h"

struct web_address {
    bool tls;
    struct destination destination;
    char path[4096];
    bool had_user, had_query;
};

must_check int web_address_parse(const char *text, struct web_address *ret_address);

/* Appends the address with "..." in place of each segment of the path that looks like a token. Returns
 * whether there was one. */
bool append_web_address(struct buffer *text, const struct web_address *address);
