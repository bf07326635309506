#include "cli/options.h"

#include <getopt.h>

#include "cli/location.h"
#include "policy/units.h"

enum {
    OPERAND = 1 /* what getopt_long() returns for one */
};

static const struct option LONG_OPTIONS[] = {
    {"all", no_argument, NULL, OPTION_ALL},
    {"env", required_argument, NULL, OPTION_ENV},
    {"follow", no_argument, NULL, OPTION_FOLLOW},
    {"help", no_argument, NULL, OPTION_HELP},
    {"image", required_argument, NULL, OPTION_IMAGE},
    {"json", no_argument, NULL, OPTION_JSON},
    {"key", required_argument, NULL, OPTION_KEY},
    {"listen", required_argument, NULL, OPTION_LISTEN},
    {"mount", required_argument, NULL, OPTION_MOUNT},
    {"offset", required_argument, NULL, OPTION_OFFSET},
    {"policy", required_argument, NULL, OPTION_POLICY},
    {"registries", no_argument, NULL, OPTION_REGISTRIES},
    {"role", required_argument, NULL, OPTION_ROLE},
    {"tier", required_argument, NULL, OPTION_TIER},
    {"timeout", required_argument, NULL, OPTION_TIMEOUT},
    {"tty", no_argument, NULL, OPTION_TERMINAL},
    {"url", required_argument, NULL, OPTION_URL},
    {"user", required_argument, NULL, OPTION_USER},
    {"workdir", required_argument, NULL, OPTION_WORKDIR},
    {0},
};

int check_sandbox_id(const char *id, struct error *err)
{
    if (!is_sandbox_id(id))
        return refuse(err, -EINVAL, "\"%.200s\" is not a sandbox's id; `berm sandbox ls` lists them", id);
    return 0;
}

int check_name(const char *name, struct error *err)
{
    return is_valid_name(name) ? 0 : refuse(err, -EINVAL, "\"%.200s\" is not a name; use " NAME_RULE, name);
}

static void add_word(struct words *words, const char *word)
{
    words->items[words->count++] = word;
}

static int store_name(const char **field, const char *value, struct error *err)
{
    *field = value;
    return check_name(value, err);
}

static int store_text(const char **field, const char *value, struct error *err)
{
    *field = value;
    return *value ? 0 : refuse(err, -EINVAL, "the value is empty");
}

static int store(struct options *options, int option, const char *value, struct error *err)
{
    switch (option) {
    case OPTION_IMAGE:
        return store_name(&options->image, value, err);
    case OPTION_KEY:
        return store_name(&options->key, value, err);
    case OPTION_POLICY:
        return store_name(&options->policy, value, err);
    case OPTION_LISTEN:
        return store_text(&options->listen, value, err);
    case OPTION_ROLE:
        return store_text(&options->role, value, err);
    case OPTION_TIER:
        return store_text(&options->tier, value, err);
    case OPTION_URL:
        return store_text(&options->url, value, err);
    case OPTION_USER:
        return store_text(&options->user, value, err);
    case OPTION_WORKDIR:
        return store_text(&options->workdir, value, err);
    case OPTION_ENV:
        add_word(&options->variables, value);
        if (value[0] == '=' || !strchr(value, '='))
            return refuse(err, -EINVAL, "\"%.200s\" is not NAME=VALUE", value);
        return 0;
    case OPTION_MOUNT:
        add_word(&options->mounts, value);
        return mount_parse(value, &(struct mount){0}, err);
    case OPTION_OFFSET:
        if (parse_unsigned(value, INT64_MAX, &options->offset) < 0)
            return refuse(err, -EINVAL, "\"%.200s\" is not a number of bytes", value);
        return 0;
    case OPTION_TIMEOUT:
        if (duration_parse(value, &options->timeout_ms, err) < 0)
            return -EINVAL;
        return options->timeout_ms > 0 ? 0 : refuse(err, -EINVAL, "the time must be more than zero");
    default:
        return 0;
    }
}

/* `word` is the argument in which getopt_long() found `code`. */
static int take_option(const struct syntax *syntax, int code, const char *word, struct options *options,
                       struct error *err)
{
    int option = code == 'e' ? OPTION_ENV : code == 't' ? OPTION_TERMINAL : code == 'h' ? OPTION_HELP : code;
    int name_length = (int)strcspn(word, "=");
    if (code == ':')
        return refuse(err, -EINVAL, "%s needs a value", word);
    if (!(option & (syntax->options | OPTION_HELP)))
        return refuse(err, -EINVAL, "unknown option %.200s", word);
    options->given |= option;
    int r = store(options, option, optarg, err);
    return r < 0 ? fail_within(err, r, "%.*s", word[1] == '-' ? name_length : 2, word) : 0;
}

static int check_operands(const struct syntax *syntax, const struct options *options, struct error *err)
{
    const struct words *operands = &options->operands;
    if (operands->count < syntax->operands_min)
        return refuse(err, -EINVAL, "expected %s", syntax->operands);
    if (operands->count > syntax->operands_max)
        return refuse(err, -EINVAL, "unexpected argument \"%.200s\"", operands->items[syntax->operands_max]);
    if (syntax->check_first && syntax->check_first(operands->items[0], err) < 0)
        return -EINVAL;
    if (syntax->command && options->command.count == 0)
        return refuse(err, -EINVAL, "expected a command after --");
    return 0;
}

static void take_word(const struct syntax *syntax, const char *word, struct options *options)
{
    bool in_command = syntax->command && options->operands.count == syntax->operands_max;
    add_word(in_command ? &options->command : &options->operands, word);
}

int options_parse(const struct syntax *syntax, int argc, char **argv, struct options *options,
                  struct error *err)
{
    *options = (struct options){0};
    struct words *lists[] = {&options->variables, &options->mounts, &options->operands, &options->command};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        if (!(lists[i]->items = calloc((size_t)argc, sizeof(char *))))
            return fail(err, -ENOMEM, "read the command line");

    /* Reading goes on after a mistake, as a later --json decides how to report it. */
    int result = 0;
    struct error later;
    optind = 0;
    while (options->command.count == 0) {
        const char *word = argv[optind > 0 ? optind : 1];
        int code = getopt_long(argc, argv, "-:e:ht", LONG_OPTIONS, NULL);
        if (code == -1)
            break;
        if (code == OPERAND)
            take_word(syntax, optarg, options);
        else if (take_option(syntax, code, word, options, result < 0 ? &later : err) < 0)
            result = -EINVAL;
        /* After a mistake, a word may be an unknown option's value, and -h may be the command's. */
        if (result < 0) {
            options->command.count = 0;
            options->given &= ~OPTION_HELP;
        }
    }
    for (int i = optind; i < argc; i++)
        take_word(syntax, argv[i], options);
    return result < 0 ? result : check_operands(syntax, options, err);
}

void options_free(struct options *options)
{
    free(options->variables.items);
    free(options->mounts.items);
    free(options->operands.items);
    free(options->command.items);
}
