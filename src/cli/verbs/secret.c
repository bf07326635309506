/* An operator's secrets go straight to the gateway, so that the server never holds one. */
#include <sys/prctl.h>

#include "base/clock.h"
#include "cli/api.h"
#include "cli/print.h"
#include "cli/secret_input.h"
#include "cli/verb.h"

static int set(const struct options *options, struct error *err)
{
    const char *name = options->operands.items[0];
    autoclose_api struct api api = API_UNOPENED;
    autofree_buffer struct buffer value = {0};
    int r = api_open_gateway(&api, err);
    if (r >= 0 && prctl(PR_SET_DUMPABLE, 0, 0, 0, 0) < 0)
        r = fail_errno(err, "keep the secret out of core dumps");
    if (r >= 0)
        r = secret_read(name, &value, err);
    if (r < 0)
        return r;
    struct api_path path = api_path("/secrets/%s", name);
    struct api_request request = {
        .method = "PUT", .path = path.text, .bytes = value.data, .size = value.length};
    return api_send(&api, &request, err);
}

static int remove_secret(const struct options *options, struct error *err)
{
    autoclose_api struct api api = API_UNOPENED;
    int r = api_open_gateway(&api, err);
    if (r < 0)
        return r;
    return api_call(&api, "DELETE", api_path("/secrets/%s", options->operands.items[0]).text, NULL, NULL,
                    err);
}

static json_t *time_of(const json_t *secret, const char *member)
{
    return json_string(timestamp_format(json_integer_value(json_object_get(secret, member))).text);
}

static int list(const struct options *options, struct error *err)
{
    static const struct column columns[COLUMNS_MAX] = {
        {"NAME", "name", NULL},
        {"VERSION", "version", NULL},
        {"CREATED", "created_at", NULL},
        {"UPDATED", "updated_at", NULL},
    };
    autoclose_api struct api api = API_UNOPENED;
    autojson json_t *secrets = NULL, *rows = json_array();
    int r = api_open_gateway(&api, err);
    if (r >= 0)
        r = api_list(&api, "/secrets", &secrets, err);
    for (size_t i = 0; r >= 0 && i < json_array_size(secrets); i++) {
        const json_t *secret = json_array_get(secrets, i);
        json_t *row = json_pack("{sO sO so so}", "name", json_object_get(secret, "name"), "version",
                                json_object_get(secret, "version"), "created_at",
                                time_of(secret, "created_ms"), "updated_at", time_of(secret, "updated_ms"));
        if (json_array_append_new(rows, row) < 0)
            r = fail(err, -EBADMSG, "list the secrets");
    }
    return r < 0 ? r : print_listing(rows, columns, option_given(options, OPTION_JSON), err);
}

#define NAME_OPERAND \
    .operands_min = 1, .operands_max = 1, .operands = "a secret's name", .check_first = check_name

const struct verb VERB_SECRET_SET = {
    .group = "secret",
    .name = "set",
    .summary = "Store a secret from standard input, or replace its value",
    .usage = "NAME",
    .help =
        "A final line break and a byte order mark are dropped. At a terminal, what you type is not shown.\n"
        "Nothing can read the value back. It is sent only where a policy's egress rule names it.\n"
        "\n"
        "Examples:\n"
        "  berm secret set example-key\n"
        "  berm secret set example-key < key.txt\n",
    .syntax = {NAME_OPERAND},
    .run = set,
    .discreet_usage = "expected only a name, of " NAME_RULE ". The value comes from standard input, since "
                      "arguments show in `ps` and in the shell's history",
};

const struct verb VERB_SECRET_LS = {
    .group = "secret",
    .name = "ls",
    .summary = "List the secrets, without their values",
    .usage = "[--json]",
    .help = "Example:\n"
            "  berm secret ls --json | jq -r '.[].name'\n",
    .syntax = {.options = OPTION_JSON},
    .run = list,
};

const struct verb VERB_SECRET_RM = {
    .group = "secret",
    .name = "rm",
    .summary = "Delete a secret",
    .usage = "NAME",
    .help = "Requests that need it are refused from then on.\n"
            "\n"
            "Example:\n"
            "  berm secret rm example-key\n",
    .syntax = {NAME_OPERAND},
    .run = remove_secret,
};
