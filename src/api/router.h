/* Takes a request to its handler: finds the route, checks who is asking, and reads the body. */
#pragma once

#include "api/call.h"

enum access {
    ACCESS_READ, /* any key */
    ACCESS_ACT,  /* an agent or admin key */
    ACCESS_ADMIN,
    ACCESS_ENVD,        /* the sandbox's token */
    ACCESS_ENVD_SIGNED, /* that, or a URL signed with it */
    ACCESS_ENVD_OPEN,   /* knowing the sandbox's id */
};

enum body_kind {
    BODY_RAW, /* the handler reads it, if there is one */
    BODY_JSON,
    BODY_UNARY_RPC,
    BODY_LARGE_UNARY_RPC,
    BODY_STREAM_RPC,        /* one message in, a stream out */
    BODY_CLIENT_STREAM_RPC, /* the handler reads the messages */
};

/* In a pattern, {sandbox} is a sandbox that the caller may see, {} is a parameter, and a final * is any rest.
 */
struct route {
    const char *method; /* NULL for any */
    const char *pattern;
    enum access access;
    enum body_kind body;
    call_step *handler;
    const char *unbuilt; /* in place of a handler: the feature that this version lacks */
};

/* Each ends with a zeroed route. */
extern const struct route BERM_ROUTES[];
extern const struct route E2B_ROUTES[];

http_request_handler route_request;

/* Splits before it decodes. Returns 1 and fills in the parameters if the path matches, else 0. */
must_check int route_match(const char *pattern, const char *path, char *ret_parameters[ROUTE_PARAMETERS_MAX]);
