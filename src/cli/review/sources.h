/* Where pip, npm and apt fetch from, in their own words. berm knows no registry's name. */
#pragma once

#include "cli/review/web_address.h"

struct source {
    struct web_address address;
    char variable[128]; /* what tells the tool in a sandbox to use it; "" if it would anyway */
};

struct package_tool {
    const char *name;
    const char *const *question; /* a command that changes nothing */
    /* Returns 1 for a line of the answer that names a source, 0 for another, and -EINVAL for a source that is
     * no web address. It may change the line. */
    int (*read_line)(char *line, struct source *ret_source);
    const char *example; /* a command that installs something */
};

enum {
    PACKAGE_TOOL_COUNT = 3
};

extern const struct package_tool PACKAGE_TOOLS[PACKAGE_TOOL_COUNT];
