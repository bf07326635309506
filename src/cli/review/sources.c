#include "cli/review/sources.h"

#include <ctype.h>

/* Prints "VARIABLE URL". Only pip's own option parser merges its files, variables and defaults as it does. */
static const char PIP_SCRIPT[] =
    "from urllib.parse import urlsplit\n"
    "from pip._internal.commands import create_command\n"
    "from pip._internal.models.index import PyPI as default\n"
    "options, _ = create_command('install').parse_args([])\n"
    "indexes = [] if options.no_index else [options.index_url, *options.extra_index_urls]\n"
    "for position, url in enumerate(indexes):\n"
    "    usual = url.rstrip('/') == default.simple_url.rstrip('/')\n"
    "    print('PIP_EXTRA_INDEX_URL' if position else '' if usual else 'PIP_INDEX_URL', url)\n"
    "    if urlsplit(url).hostname == default.netloc:\n"
    "        print('', 'https://' + default.file_storage_domain)\n"
    "for url in options.find_links:\n"
    "    print('PIP_FIND_LINKS', url)\n";

/* A list of mirrors in a file is common on cloud images. */
static const char APT_SCRIPT[] =
    "targets=$(apt-get indextargets -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= --no-release-info "
    "--format '$(REPO_URI)') || exit\n"
    "printf '%s\\n' \"$targets\" | sort -u | while read -r uri; do case $uri in\n"
    "mirror+file:*) list=${uri#mirror+file:}; grep -Eo '^[a-z]+://[^[:space:]]+' \"${list%/}\" || true ;;\n"
    "*) printf '%s\\n' \"$uri\" ;;\n"
    "esac; done\n";

static int take(const char *variable, const char *url, struct source *ret_source)
{
    for (const char *letter = variable; *letter; letter++)
        if (!isalnum((uint8_t)*letter) && !strchr("_-.@:", *letter))
            return 0;
    return copy_string(ret_source->variable, sizeof(ret_source->variable), variable) &&
                   web_address_parse(url, &ret_source->address) >= 0
               ? 1
               : -EINVAL;
}

static int read_pip_line(char *line, struct source *ret_source)
{
    const char *variable = strsep(&line, " ");
    return line ? take(variable, line, ret_source) : 0;
}

/* `registry = "URL"` or `@scope:registry = "URL"`. A value that is overridden is in a comment. */
static int read_npm_line(char *line, struct source *ret_source)
{
    const char *key = strsep(&line, " "), *scope_end = strchr(key, ':');
    if (!line || !after_prefix(line, "= \"") ||
        !string_equal(key[0] == '@' && scope_end ? scope_end + 1 : key, "registry"))
        return 0;
    line += strlen("= \"");
    char variable[sizeof(ret_source->variable)];
    return format_string(variable, sizeof(variable), "npm_config_%s", key)
               ? take(variable, strsep(&line, "\""), ret_source)
               : 0;
}

static int read_apt_line(char *line, struct source *ret_source)
{
    return *line ? take("", line, ret_source) : 0;
}

const struct package_tool PACKAGE_TOOLS[PACKAGE_TOOL_COUNT] = {
    {"pip", (const char *const[]){"python3", "-B", "-c", PIP_SCRIPT, NULL}, read_pip_line,
     "pip install PACKAGE"},
    /* An audit is a POST, which the rules do not allow. */
    {"npm",
     (const char *const[]){"npm", "config", "list", "--long", "--no-json", "--logs-max=0",
                           "--no-update-notifier", "--cache=/dev/null", NULL},
     read_npm_line, "npm install --no-audit PACKAGE"},
    {"apt", (const char *const[]){"sh", "-c", APT_SCRIPT, NULL}, read_apt_line,
     "sudo sh -c 'apt-get update && apt-get install -y PACKAGE'"},
};
