#include "cli/api.h"
#include "cli/print.h"
#include "cli/verb.h"

static int issue(const struct options *options, const char *path, const json_t *request, struct error *err)
{
    autoclose_api struct api api = API_UNOPENED;
    autojson json_t *key = NULL;
    int r = api_open_as_admin(&api, err);
    if (r >= 0)
        r = api_call(&api, "POST", path, request, &key, err);
    if (r < 0)
        return r;
    const char *token = json_string_member(key, "token");
    if (!token)
        return refuse(err, -EBADMSG, "the server's reply lacks a token");
    return option_given(options, OPTION_JSON) ? print_json(key, err) : print_line(token, err);
}

static int create(const struct options *options, struct error *err)
{
    const char *name = options->operands.items[0];
    autojson json_t *request = json_pack("{ss ss*}", "name", name, "policy", options->policy);
    int r = request ? set_text(request, "role", options->role, err) : fail(err, -ENOMEM, "compose a request");
    return r < 0 ? r : issue(options, "/keys", request, err);
}

static int rotate(const struct options *options, struct error *err)
{
    return issue(options, api_path("/keys/%s/rotate", options->operands.items[0]).text, NULL, err);
}

static int revoke_key(const struct options *options, struct error *err)
{
    autoclose_api struct api api = API_UNOPENED;
    int r = api_open_as_admin(&api, err);
    if (r < 0)
        return r;
    return api_call(&api, "DELETE", api_path("/keys/%s", options->operands.items[0]).text, NULL, NULL, err);
}

static int list(const struct options *options, struct error *err)
{
    static const struct column columns[COLUMNS_MAX] = {
        {"NAME", "name", NULL},     {"ROLE", "role", NULL},          {"POLICY", "policy", NULL},
        {"TOKENS", "tokens", NULL}, {"CREATED", "created_at", NULL},
    };
    autoclose_api struct api api = API_UNOPENED;
    autojson json_t *keys = NULL;
    int r = api_open_as_admin(&api, err);
    if (r >= 0)
        r = api_list(&api, "/keys", &keys, err);
    return r < 0 ? r : print_listing(keys, columns, option_given(options, OPTION_JSON), err);
}

#define NAME_OPERAND \
    .operands_min = 1, .operands_max = 1, .operands = "a key's name", .check_first = check_name

const struct verb VERB_KEY_CREATE = {
    .group = "key",
    .name = "create",
    .summary = "Create a key, and print its token",
    .usage = "NAME [--role ROLE] [--policy NAME] [--json]",
    .help = "The token is shown only once: the server stores a hash of it.\n"
            "\n"
            "Options:\n"
            "  --role ROLE    agent, viewer or admin (default: agent)\n"
            "  --policy NAME  the policy that bounds the key's sandboxes (default: default)\n"
            "  --json         print the key as a JSON object\n"
            "\n"
            "Example:\n"
            "  token=$(berm key create nightly --policy ci)\n",
    .syntax = {.options = OPTION_ROLE | OPTION_POLICY | OPTION_JSON, NAME_OPERAND},
    .run = create,
};

const struct verb VERB_KEY_LS = {
    .group = "key",
    .name = "ls",
    .summary = "List the keys",
    .usage = "[--json]",
    .help = "Example:\n"
            "  berm key ls --json | jq -r '.[] | select(.role == \"admin\") | .name'\n",
    .syntax = {.options = OPTION_JSON},
    .run = list,
};

const struct verb VERB_KEY_ROTATE = {
    .group = "key",
    .name = "rotate",
    .summary = "Replace all of a key's tokens with a new one, and print it",
    .usage = "NAME [--json]",
    .help = "The key keeps its sandboxes.\n"
            "\n"
            "Example:\n"
            "  token=$(berm key rotate nightly)\n",
    .syntax = {.options = OPTION_JSON, NAME_OPERAND},
    .run = rotate,
};

const struct verb VERB_KEY_REVOKE = {
    .group = "key",
    .name = "revoke",
    .summary = "Delete a key and its tokens, and end its sandboxes",
    .usage = "NAME",
    .help = "Example:\n"
            "  berm key revoke nightly\n",
    .syntax = {NAME_OPERAND},
    .run = revoke_key,
};
