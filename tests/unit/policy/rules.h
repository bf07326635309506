/* Builds rules, narrowings, hosts and addresses from text that is known to be sound. */
#pragma once

#include "policy/narrowing.h"
#include "policy/policy.h"
#include "support.h"

static inline struct policy policy_with_egress(const char *rules)
{
    autofree_buffer struct buffer text = {0};
    buffer_printf(&text, "version: 1\negress: %s", rules);
    struct policy policy;
    struct error err;
    assert_succeeded(policy_parse("p.yaml", text.data, text.length, &policy, &err), &err);
    return policy;
}

static inline struct address address_of(const char *text)
{
    struct address address;
    if (address_parse(text, &address) < 0)
        fail_msg("not an address: %s", text);
    return address;
}

static inline struct host host_of(const char *text)
{
    struct host host;
    if (host_parse(text, strlen(text), &host) < 0)
        fail_msg("not a host: %s", text);
    return host;
}

static inline struct destination destination_of(const char *authority)
{
    struct destination destination;
    if (authority_parse(authority, &destination.host, &destination.port) < 0)
        fail_msg("not an authority: %s", authority);
    return destination;
}

/* JSON, written with single quotes. */
static inline int parse_network(const char *text, struct narrowing *ret_narrowing, struct error *err)
{
    autofree char *copy = strdup(text);
    for (char *quote = copy; (quote = strchr(quote, '\''));)
        *quote = '"';
    autojson json_t *network = json_loads(copy, JSON_ALLOW_NUL, NULL);
    assert_non_null(network);
    return narrowing_parse(network, ret_narrowing, err);
}

static inline struct narrowing narrowing_of(const char *text)
{
    struct narrowing narrowing;
    struct error err;
    assert_succeeded(parse_network(text, &narrowing, &err), &err);
    return narrowing;
}

#define seeded_choice(array) ((array)[seeded_below(COUNT_OF(array))])
