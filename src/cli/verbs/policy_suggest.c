#include "cli/api.h"
#include "cli/print.h"
#include "cli/review/amend.h"
#include "cli/review/registries.h"
#include "cli/review/unified_diff.h"
#include "cli/verbs/policy.h"
#include "policy/rights.h"

/* `patch` refuses a symbolic link. */
static void append_patch_command(struct buffer *advice, const struct options *options, const char *path)
{
    autofree char *target = realpath(path, NULL);
    buffer_printf(advice, "  berm policy suggest %s",
                  options->operands.count > 0 ? options->operands.items[0] : "--registries");
    if (options->policy)
        buffer_printf(advice, " --policy %s", options->policy);
    buffer_printf(advice, " | %spatch ", access(path, W_OK) == 0 ? "" : "sudo ");
    append_shell_word(advice, target ? target : path);
    buffer_append_string(advice, "\n");
}

static int print_patch(const struct options *options, const struct policy_file *file,
                       const struct proposal *proposal, struct buffer *advice, struct error *err)
{
    autofree_policy_file struct policy_file amended = {0};
    int r = policy_amend(file, proposal, &amended, err);
    if (r < 0) {
        buffer_append_string(advice, "berm: add these rules by hand, at the start of `egress`:\n");
        append_rule_items(advice, proposal->first, 2, "\n");
        append_rule_items(advice, proposal->last, 2, "\n");
        return r;
    }
    const struct buffer same_filter = {0};
    autojson json_t *changes = rights_compare(&(struct rights){&file->policy, &same_filter},
                                              &(struct rights){&amended.policy, &same_filter});
    buffer_append_string(advice, "berm: this patch would change these rights:\n");
    append_changes(advice, changes);
    if (options->operands.count > 0)
        buffer_append_string(
            advice,
            "berm: the sandbox chose these destinations, so keep only those that you meant it to reach\n");
    buffer_append_string(advice, "berm: berm does not apply it. To do that:\n");
    append_patch_command(advice, options, file->path);

    autofree_buffer struct buffer diff = {.failed = !changes};
    append_unified_diff(&diff, strrchr(file->path, '/') + 1, buffer_string(&file->text),
                        buffer_string(&amended.text));
    return print_text(&diff, err);
}

/* `commands` says what to run once the policy has the rules. */
static int present(const struct options *options, const struct policy_file *file,
                   const struct proposal *proposal, const struct buffer *commands, struct error *err)
{
    if (proposal->failed || commands->failed)
        return fail(err, -ENOMEM, "compose a patch");
    autofree_buffer struct buffer advice = {0};
    int r = 0;
    if (json_array_size(proposal->first) + json_array_size(proposal->last) > 0)
        r = print_patch(options, file, proposal, &advice, err);
    else
        buffer_append_string(&advice, "berm: there is no rule to add\n");
    if (commands->length > 0)
        buffer_printf(&advice, "berm: then, to install a package:\n%s", buffer_string(commands));

    for (void *note = json_object_iter(proposal->notes); note;
         note = json_object_iter_next(proposal->notes, note))
        complain("%s", json_object_iter_key(note));
    int written = write_patiently(STDERR_FILENO, advice.data, advice.length);
    return r == 0 && written < 0 ? fail(err, written, "write to standard error") : r;
}

static int suggest_from_registries(const struct options *options, struct error *err)
{
    const char *name = options->policy ? options->policy : "default";
    autofree_policy_file struct policy_file file = {0};
    autofree_proposal struct proposal proposal = proposal_begin(&file.policy.egress);
    autofree_buffer struct buffer commands = {0};
    int r = policy_file_load_named(name, &file, err);
    if (r >= 0)
        r = proposal_grant_registries(&proposal, name, &commands, err);
    return r < 0 ? r : present(options, &file, &proposal, &commands, err);
}

static int suggest_from_denials(const struct options *options, struct error *err)
{
    const char *id = options->operands.items[0];
    autoclose_api struct api api = API_UNOPENED;
    autojson json_t *sandbox = NULL, *events = NULL;
    int r = check_sandbox_id(id, err);
    if (r < 0 || (r = api_open_as_admin(&api, err)) < 0 ||
        (r = api_call(&api, "GET", api_path("/sandboxes/%s", id).text, NULL, &sandbox, err)) < 0 ||
        (r = api_list_events(&api, id, &events, err)) < 0)
        return r;

    const char *name = options->policy ? options->policy : json_string_member(sandbox, "policy");
    autofree_policy_file struct policy_file file = {0};
    r = policy_file_load_named(name ? name : "", &file, err);
    if (r < 0)
        return api.remote
                   ? fail_within(err, r, "a patch needs a copy of the server's policy under BERM_CONFIG")
                   : r;
    autofree_proposal struct proposal proposal = proposal_begin(&file.policy.egress);
    proposal_grant_denials(&proposal, events);
    return present(options, &file, &proposal, &(struct buffer){0}, err);
}

int policy_suggest(const struct options *options, struct error *err)
{
    bool registries = option_given(options, OPTION_REGISTRIES);
    if (registries == (options->operands.count > 0)) {
        complain("expected either a sandbox's id or --registries (see `berm policy suggest --help`)");
        return STATUS_USAGE;
    }
    return registries ? suggest_from_registries(options, err) : suggest_from_denials(options, err);
}
