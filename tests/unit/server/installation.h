/* A scratch folder that serves as both $BERM_CONFIG and the state directory. */
#pragma once

#include "../base/fixtures.h"

#define IMAGE_DIGEST "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"
#define IMAGE_SETTINGS(format)                                                                      \
    "{\"format\": " #format ", \"digest\": \"" IMAGE_DIGEST "\", \"user\": \"user\", \"workdir\": " \
    "\"/home/user\", \"env\": {\"LANG\": \"C\"}}"

/* It has the policy "default" and the image "base". */
static inline void installation_create(struct scratch *scratch)
{
    scratch_create(scratch);
    require(setenv("BERM_CONFIG", scratch->path, 1) == 0);
    require(mkdirat(scratch->fd, "policies", 0700) == 0 && mkdirat(scratch->fd, "images", 0700) == 0);
    scratch_write(scratch, "policies/default.yaml", "version: 1\n");
    scratch_write(scratch, "images/base.json", IMAGE_SETTINGS(1));
}
