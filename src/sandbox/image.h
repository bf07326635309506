/* An installed image: its settings, and the digest that names its filesystem. */
#pragma once

#include "base/error.h"
#include "base/json.h"

struct image {
    const char *digest;
    const char *user;
    const char *workdir;
    json_t *variables;
    json_t *settings; /* owns the above */
};

must_check int image_load(int state_directory, const char *name, struct image *ret_image, struct error *err);
void image_free(struct image *image);
#define autofree_image __attribute__((cleanup(image_free)))
