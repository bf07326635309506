#include "cli/api.h"
#include "cli/print.h"
#include "cli/stream.h"
#include "cli/verb.h"

static int print_events(struct api *api, const struct options *options, struct error *err)
{
    static const struct column columns[COLUMNS_MAX] = {
        {"TIME", "time", NULL}, {"EVENT", "type", NULL}, {"KEY", "key", NULL}, {"DETAIL", "detail", NULL}};
    autojson json_t *events = NULL;
    int r = api_list_events(api, options->operands.items[0], &events, err);
    return r < 0 ? r : print_listing(events, columns, option_given(options, OPTION_JSON), err);
}

static int print_output(struct api *api, const struct options *options, uint64_t pid, struct error *err)
{
    bool follow = option_given(options, OPTION_FOLLOW);
    struct api_path path =
        api_path("/sandboxes/%s/commands/%llu?offset=%llu%s", options->operands.items[0],
                 (unsigned long long)pid, (unsigned long long)options->offset, follow ? "&follow=true" : "");
    int r = api_send(api, &(struct api_request){.method = "GET", .path = path.text}, err);
    if (r < 0)
        return r;

    autofree_stream struct stream stream = {0};
    struct stream_sink sink = {.on_output = stream_pass_output, .on_gap = stream_report_gap};
    r = stream_read(&stream, &api->http, &sink, err);
    if (r >= 0 && follow && !stream.end)
        return refuse(err, -EBADMSG, "the command's stream ended before the command");
    const char *reason = json_string_member(json_object_get(stream.end, "reason"), "message");
    if (reason)
        complain("%s", reason);
    return r;
}

static int logs(const struct options *options, struct error *err)
{
    uint64_t pid = 0;
    bool of_command = options->operands.count == 2;
    if (of_command && parse_unsigned(options->operands.items[1], INT32_MAX, &pid) < 0) {
        complain("\"%s\" is not a process id (see `berm sandbox logs --help`)", options->operands.items[1]);
        return STATUS_USAGE;
    }
    if (option_given(options, of_command ? OPTION_JSON : OPTION_FOLLOW | OPTION_OFFSET)) {
        complain("--offset and --follow go with a PID, and --json goes without one");
        return STATUS_USAGE;
    }
    autoclose_api struct api api = API_UNOPENED;
    int r = api_open(&api, err);
    if (r < 0)
        return r;
    return of_command ? print_output(&api, options, pid, err) : print_events(&api, options, err);
}

const struct verb VERB_SANDBOX_LOGS = {
    .group = "sandbox",
    .name = "logs",
    .summary = "Print a sandbox's events, or one command's stored output",
    .usage = "ID [--json | PID [--offset N] [--follow]]",
    .help = "The events command.running and command.end give a command's PID.\n"
            "\n"
            "Options:\n"
            "  --json      print the events as a JSON array\n"
            "  --offset N  skip the first N bytes of the output\n"
            "  --follow    go on until the command ends\n"
            "\n"
            "Examples:\n"
            "  berm sandbox logs \"$id\"\n"
            "  berm sandbox logs \"$id\" 17 --follow\n",
    .syntax = {.options = OPTION_JSON | OPTION_OFFSET | OPTION_FOLLOW, SANDBOX_OPERAND, .operands_max = 2},
    .run = logs,
};
