#include "cli/print.h"
#include "cli/review/policy_file.h"
#include "cli/verbs/policy.h"
#include "policy/files.h"
#include "policy/rights.h"

static int load(const char *operand, struct policy_file *file, struct buffer *filter, struct error *err)
{
    int r = policy_file_load(operand, file, err);
    return r < 0 ? r : policy_load_syscall_filter(file->path, &file->policy, filter, err);
}

static int print_changes(const json_t *changes, struct error *err)
{
    autofree_buffer struct buffer text = {0};
    append_changes(&text, changes);
    return print_text(&text, err);
}

void append_changes(struct buffer *text, const json_t *changes)
{
    for (size_t i = 0; i < json_array_size(changes); i++) {
        const json_t *change = json_array_get(changes, i);
        buffer_printf(text,
                      "%c %s: ", string_equal(json_string_member(change, "change"), "gained") ? '+' : '-',
                      json_string_member(change, "field"));
        append_printable(text, json_string_member(change, "right"));
        buffer_append_string(text, "\n");
    }
}

int policy_diff(const struct options *options, struct error *err)
{
    autofree_policy_file struct policy_file old = {0}, new = {0};
    autofree_buffer struct buffer old_filter = {0}, new_filter = {0};
    int r = load(options->operands.items[0], &old, &old_filter, err);
    if (r < 0 || (r = load(options->operands.items[1], &new, &new_filter, err)) < 0)
        return r;
    autojson json_t *changes = rights_compare(&(struct rights){&old.policy, &old_filter},
                                              &(struct rights){&new.policy, &new_filter});
    if (!changes)
        return fail(err, -ENOMEM, "compare the policies");
    r = option_given(options, OPTION_JSON) ? print_json(changes, err) : print_changes(changes, err);
    return r < 0 ? r : rights_widen(changes);
}
