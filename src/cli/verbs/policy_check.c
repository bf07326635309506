#include <dirent.h>
#include <fcntl.h>

#include "base/file.h"
#include "base/paths.h"
#include "cli/print.h"
#include "cli/review/policy_file.h"
#include "cli/verbs/policy.h"
#include "policy/files.h"
#include "policy/units.h"

#define SETTINGS_NAME "berm.yaml"

struct report {
    struct buffer text;
    json_t *files;
    bool json;
    bool mistaken;
};

static const char *syscalls_of(const struct policy *policy)
{
    return policy->syscalls == SYSCALLS_CUSTOM   ? policy->syscalls_path
           : policy->syscalls == SYSCALLS_STRICT ? "strict"
                                                 : "default";
}

static bool add_text(json_t *rule, const char *field, const char *text)
{
    return json_array_append_new(json_object_get(rule, field), json_string(text)) == 0;
}

static json_t *rule_to_json(const struct egress_rule *rule)
{
    autojson json_t *object =
        json_pack("{ss? s[] s[] s[] s[] s[]}", "host", rule->host.text[0] ? rule->host.text : NULL, "ports",
                  "addresses", "methods", "paths", "secrets");
    bool complete = true;
    for (size_t i = 0; i < rule->port_count; i++) {
        char ports[sizeof("65535-65535")];
        format_string(ports, sizeof(ports), "%u-%u", rule->ports[i].first, rule->ports[i].last);
        if (rule->ports[i].first == rule->ports[i].last)
            ports[strcspn(ports, "-")] = 0;
        complete &= add_text(object, "ports", ports);
    }
    for (size_t i = 0; i < rule->address_count; i++)
        complete &= add_text(object, "addresses", address_range_format(&rule->addresses[i]).text);
    for (size_t i = 0; i < rule->method_count; i++)
        complete &= add_text(object, "methods", rule->methods[i]);
    for (size_t i = 0; i < rule->path_count; i++)
        complete &= add_text(object, "paths", rule->paths[i]);
    for (size_t i = 0; i < rule->secret_count; i++)
        complete &= add_text(object, "secrets", rule->secrets[i].name);
    return complete ? move_pointer(object) : NULL;
}

static void describe_rule(struct buffer *text, const struct egress_rule *rule)
{
    autojson json_t *fields = rule_to_json(rule);
    text->failed |= !fields;
    buffer_printf(text, "  egress[%zu]  %s", rule->number,
                  rule->host.text[0] ? rule->host.text : "by address");
    const char *field;
    json_t *list;
    json_object_foreach (fields, field, list) {
        if (json_array_size(list) > 0)
            buffer_printf(text, "; %s", field);
        for (size_t i = 0; i < json_array_size(list); i++)
            buffer_printf(text, "%s %s", i > 0 ? "," : "", json_string_value(json_array_get(list, i)));
    }
    buffer_append_string(text, "\n");
}

static void describe_policy(struct buffer *text, const struct policy *policy)
{
    const struct limits *limits = &policy->limits;
    buffer_printf(text, "  isolation  %s\n  images    ", isolation_name(policy->isolation));
    for (size_t i = 0; i < policy->image_count; i++)
        buffer_printf(text, "%s %s", i > 0 ? "," : "", policy->images[i]);
    buffer_printf(text, "%s\n  root       %s\n  syscalls   ", policy->image_count > 0 ? "" : " none",
                  policy->root ? "true" : "false");
    append_printable(text, syscalls_of(policy));
    buffer_printf(
        text, "\n  cpus       %s\n  memory     %s\n  disk       %s\n  processes  %u\n  lifetime   %s\n",
        cpus_format(limits->millicpus).text, size_format(limits->memory_bytes).text,
        size_format(limits->disk_bytes).text, limits->processes, duration_format(limits->lifetime_ms).text);
    if (policy->egress.count == 0)
        buffer_append_string(text, "  egress     none\n");
    for (size_t i = 0; i < policy->egress.count; i++)
        describe_rule(text, &policy->egress.rules[i]);
}

static json_t *policy_to_json(const struct policy *policy)
{
    const struct limits *limits = &policy->limits;
    json_t *images = json_array();
    for (size_t i = 0; i < policy->image_count; i++)
        if (json_array_append_new(images, json_string(policy->images[i])) < 0)
            json_decref(move_pointer(images));
    json_t *egress = json_array();
    for (size_t i = 0; i < policy->egress.count; i++)
        if (json_array_append_new(egress, rule_to_json(&policy->egress.rules[i])) < 0)
            json_decref(move_pointer(egress));
    return json_pack("{ss so sb so s{sf sI sI sI sI} so}", "isolation", isolation_name(policy->isolation),
                     "images", images, "root", policy->root, "syscalls",
                     json_lossy_string(syscalls_of(policy)), "limits", "cpus", limits->millicpus / 1000.0,
                     "memory_bytes", (json_int_t)limits->memory_bytes, "disk_bytes",
                     (json_int_t)limits->disk_bytes, "processes", (json_int_t)limits->processes,
                     "lifetime_ms", (json_int_t)limits->lifetime_ms, "egress", egress);
}

/* `mistake` is NULL for a sound file, and `policy` for any but a sound policy. */
static void record(struct report *report, const char *path, const char *mistake, const struct policy *policy)
{
    report->mistaken |= mistake != NULL;
    if (report->json) {
        json_t *file = json_pack("{so so? so?}", "file", json_lossy_string(path), "error",
                                 mistake ? json_lossy_string(mistake) : NULL, "policy",
                                 policy ? policy_to_json(policy) : NULL);
        if (json_array_append_new(report->files, file) < 0)
            json_decref(move_pointer(report->files));
    } else if (mistake) {
        complain("%s", mistake);
    } else {
        append_printable(&report->text, path);
        buffer_append_string(&report->text, ": ok\n");
        if (policy)
            describe_policy(&report->text, policy);
    }
}

static void check_policy(struct report *report, const char *path)
{
    struct error err;
    autofree_policy struct policy policy = {0};
    autofree_buffer struct buffer text = {0}, filter = {0};
    bool sound = policy_load(path, &text, &policy, &err) >= 0 &&
                 policy_load_syscall_filter(path, &policy, &filter, &err) >= 0;
    record(report, path, sound ? NULL : err.message, sound ? &policy : NULL);
}

static void check_named_policy(struct report *report, const char *name)
{
    struct error err;
    char path[PATH_MAX];
    if (policy_path(name, path, &err) < 0)
        record(report, name, err.message, NULL);
    else
        check_policy(report, path);
}

static void check_settings(struct report *report, const char *path, bool required)
{
    struct error err;
    struct settings settings;
    autofree_buffer struct buffer text = {0};
    int r = read_file_at(AT_FDCWD, path, POLICY_FILE_SIZE_MAX, &text);
    if (r == -ENOENT && !required)
        return;
    r = r < 0 ? fail(&err, r, "read %s", path)
              : settings_parse(path, text.data, text.length, &settings, &err);
    record(report, path, r < 0 ? err.message : NULL, NULL);
}

static int is_yaml(const struct dirent *file)
{
    return file->d_name[0] != '.' && (has_suffix(file->d_name, ".yaml") || has_suffix(file->d_name, ".yml"));
}

static void check_installed_policy(struct report *report, char *file_name)
{
    struct error err;
    if (has_suffix(file_name, ".yml")) {
        error_set(&err, "%s: berm does not read this file; rename it to end in .yaml", file_name);
        record(report, file_name, err.message, NULL);
        return;
    }
    file_name[strlen(file_name) - strlen(".yaml")] = 0;
    check_named_policy(report, file_name);
}

static int check_everything(struct report *report, struct error *err)
{
    char settings[PATH_MAX], folder[PATH_MAX];
    if (!format_string(settings, sizeof(settings), "%s/" SETTINGS_NAME, config_directory()) ||
        !format_string(folder, sizeof(folder), "%s/policies", config_directory()))
        return fail(err, -ENAMETOOLONG, "BERM_CONFIG");
    check_settings(report, settings, false);

    autofree struct dirent **files = NULL;
    int count = scandir(folder, &files, is_yaml, alphasort);
    if (count < 0)
        return fail_errno(err, "read %s", folder);
    for (int i = 0; i < count; i++) {
        check_installed_policy(report, files[i]->d_name);
        free(files[i]);
    }
    return count > 0 ? 0 : refuse(err, -ENOENT, "%s holds no policy", folder);
}

static void check_operand(struct report *report, const char *operand)
{
    bool is_settings =
        string_equal(operand, SETTINGS_NAME) ||
        (has_suffix(operand, "/" SETTINGS_NAME) && !has_suffix(operand, "policies/" SETTINGS_NAME));
    if (is_settings)
        check_settings(report, operand, true);
    else if (operand_is_file(operand))
        check_policy(report, operand);
    else
        check_named_policy(report, operand);
}

int policy_check(const struct options *options, struct error *err)
{
    struct report report = {.files = json_array(), .json = option_given(options, OPTION_JSON)};
    int r = options->operands.count == 0 ? check_everything(&report, err) : 0;
    for (size_t i = 0; i < options->operands.count; i++)
        check_operand(&report, options->operands.items[i]);
    if (r >= 0)
        r = report.json ? print_json(report.files, err) : print_text(&report.text, err);
    buffer_free(&report.text);
    json_decref(report.files);
    return r < 0 ? r : report.mistaken;
}
