/* The input is a command line, with a word on each line. */
#include "cli/location.h"
#include "cli/options.h"
#include "cli/server_url.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static void check_word(const char *word)
{
    struct error err;
    struct server_url url, again;
    if (server_url_parse(word, &url, &err) == 0 &&
        (server_url_parse(url.text, &again, &err) < 0 || !string_equal(url.text, again.text) ||
         strpbrk(url.text, " \r'@?#")))
        abort();

    char name[NAME_MAX + 1];
    struct location location = location_parse(word);
    if (location.sandbox[0] && (!is_sandbox_id(location.sandbox) || !location.path[0]))
        abort();
    if (name_of_copy(location.path, name, &err) == 0 && (strchr(name, '/') || string_equal(name, "..")))
        abort();
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = strndup((const char *)data, size);
    char *words[32] = {0};
    int count = 0;
    for (char *rest = text; rest && count < (int)COUNT_OF(words) - 1; count++) {
        words[count] = strsep(&rest, "\n");
        check_word(words[count]);
    }

    static const struct syntax syntax = {.options = ~0xff, .operands_max = 1, .command = true};
    struct error err;
    struct options options;
    if (options_parse(&syntax, count, words, &options, &err) == 0 &&
        (options.operands.count != 1 || options.command.items[options.command.count - 1] != words[count - 1]))
        abort();
    options_free(&options);
    return 0;
}
