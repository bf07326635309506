#include "cli/api.h"
#include "cli/print.h"
#include "cli/verb.h"
#include "http/url.h"

static int fetch_pages(struct api *api, bool all, json_t *sandboxes, struct error *err)
{
    for (const char *next = "";;) {
        autofree_buffer struct buffer path = {0};
        buffer_printf(&path, "/sandboxes?limit=1000%s%s", all ? "&all=true" : "", *next ? "&next=" : "");
        url_encode(&path, next);
        autojson json_t *page = NULL;
        int r = path.failed ? fail(err, -ENOMEM, "list sandboxes")
                            : api_list(api, buffer_string(&path), &page, err);
        if (r < 0)
            return r;
        if (json_array_extend(sandboxes, page) < 0)
            return fail(err, -ENOMEM, "list sandboxes");
        next = http_client_header(&api->http, "X-Next-Token");
        if (!next || !*next)
            return 0;
    }
}

static int list(const struct options *options, struct error *err)
{
    bool all = option_given(options, OPTION_ALL);
    const struct column columns[COLUMNS_MAX] = {
        {"ID", "id", NULL},
        {"STATE", "state", NULL},
        {"KEY", "key", NULL},
        {"POLICY", "policy", NULL},
        {"IMAGE", "image", NULL},
        {"TIER", "tier", NULL},
        {"CREATED", "created_at", NULL},
        all ? (struct column){"REASON", "reason", "code"} : (struct column){"DEADLINE", "deadline", NULL},
    };
    autoclose_api struct api api = API_UNOPENED;
    autojson json_t *sandboxes = json_array();
    int r = api_open(&api, err);
    if (r >= 0)
        r = fetch_pages(&api, all, sandboxes, err);
    return r < 0 ? r : print_listing(sandboxes, columns, option_given(options, OPTION_JSON), err);
}

const struct verb VERB_SANDBOX_LS = {
    .group = "sandbox",
    .name = "ls",
    .summary = "List sandboxes, newest first",
    .usage = "[--all] [--json]",
    .help = "Options:\n"
            "  --all   include those that have ended, with their reasons\n"
            "  --json  print a JSON array\n"
            "\n"
            "Example:\n"
            "  berm sandbox ls --all\n",
    .syntax = {.options = OPTION_ALL | OPTION_JSON},
    .run = list,
};
