#include "cli/api.h"
#include "cli/print.h"
#include "cli/verb.h"

#define DEFAULT_URL "http://127.0.0.1:7411"

static void append_export(struct buffer *script, const char *name, const char *value)
{
    buffer_printf(script, "export %s=", name);
    append_shell_word(script, value);
    buffer_append_string(script, "\n");
}

/* E2B's SDKs derive from E2B_DOMAIN every address that they are not given, and by default it is E2B's cloud.
 */
static void append_e2b_addresses(struct buffer *script, const struct server_url *url)
{
    char loopback[32];
    format_string(loopback, sizeof(loopback), "localhost:%s", url->port);
    append_export(script, "E2B_API_URL", url->text);
    append_export(script, "E2B_SANDBOX_URL", url->text);
    append_export(script, "E2B_VOLUME_API_URL", url->text);
    append_export(script, "E2B_DOMAIN", server_url_is_loopback(url) ? loopback : url->authority);
    buffer_append_string(script, "unset E2B_DEBUG E2B_ACCESS_TOKEN\n");
}

/* `eval` ignores our exit status, and the program that follows it must not fall back on the cloud. */
static void print_dead_end(void)
{
    struct error err;
    struct server_url url;
    autofree_buffer struct buffer script = {0};
    if (server_url_parse(DEFAULT_URL, &url, &err) >= 0)
        append_e2b_addresses(&script, &url);
    buffer_append_string(&script, "unset E2B_API_KEY\nfalse\n");
    if (print_text(&script, &err) < 0)
        complain("%s", err.message);
}

static int choose_url(struct api *api, const struct options *options, struct server_url *ret_url,
                      struct error *err)
{
    autojson json_t *info = NULL;
    int r = api_call(api, "GET", "/info", NULL, &info, err);
    if (r < 0)
        return r;
    if (json_is_false(json_object_get(info, "listening")))
        complain("nothing listens for SDKs yet; start `berm serve`");
    const char *url = options->url  ? options->url
                      : api->remote ? api->url.text
                                    : json_string_member(info, "url");
    return server_url_parse(url ? url : "", ret_url, err);
}

static int env(const struct options *options, struct error *err)
{
    const char *policy = options->policy || options->key ? options->policy : "default";
    struct api_path path = api_path("/keys/%s/tokens", options->key ? options->key : policy);
    autojson json_t *request = json_pack("{ss*}", "policy", policy), *key = NULL;
    autoclose_api struct api api = API_UNOPENED;
    struct server_url url;
    int r = request ? api_open_as_admin(&api, err) : fail(err, -ENOMEM, "compose a request");
    if (r >= 0)
        r = choose_url(&api, options, &url, err);
    if (r >= 0)
        r = api_call(&api, "POST", path.text, request, &key, err);
    if (r < 0)
        return r;
    const char *token = json_string_member(key, "token");
    if (!token || !http_is_header_value(token))
        return refuse(err, -EBADMSG, "the server's reply lacks a token");

    autofree_buffer struct buffer script = {0};
    append_export(&script, "BERM_URL", url.text);
    append_export(&script, "BERM_API_KEY", token);
    append_export(&script, "E2B_API_KEY", token);
    append_e2b_addresses(&script, &url);
    return print_text(&script, err);
}

const struct verb VERB_ENV = {
    .name = "env",
    .summary = "Print shell exports that point berm's and E2B's clients at this server",
    .usage = "[--policy NAME] [--key NAME] [--url URL]",
    .help = "Each call issues a new token. The key is created, with the role agent, if it does not exist.\n"
            "\n"
            "Options:\n"
            "  --policy NAME  the key's policy (default: the one it has, or default)\n"
            "  --key NAME     the key to issue the token for (default: the policy's name)\n"
            "  --url URL      the address at which clients reach the server (default: where it listens)\n"
            "\n"
            "Examples:\n"
            "  eval \"$(berm env)\"\n"
            "  berm env --policy ci --url https://sandboxes.example.com:7411 > ci.env\n",
    .syntax = {.options = OPTION_POLICY | OPTION_KEY | OPTION_URL},
    .run = env,
    .after_failure = print_dead_end,
};
