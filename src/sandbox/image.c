#include "sandbox/image.h"

#include "base/file.h"
#include "wire/keeper_protocol.h"

enum {
    IMAGE_FORMAT = 1,
    SETTINGS_SIZE_MAX = 256 * 1024,
};

int image_load(int state_directory, const char *name, struct image *ret_image, struct error *err)
{
    char path[sizeof(IMAGES_DIRECTORY "/.json") + NAME_LENGTH_MAX];
    autofree_buffer struct buffer text = {0};
    int r = is_valid_name(name) && format_string(path, sizeof(path), IMAGES_DIRECTORY "/%s.json", name)
                ? read_file_at(state_directory, path, SETTINGS_SIZE_MAX, &text)
                : -ENOENT;
    if (r == -ENOENT)
        return refuse(err, r, "the image '%s' is not installed on this host", name);
    if (r < 0)
        return fail(err, -EIO, "read the settings of image '%s' (%s)", name, strerror(-r));

    autofree_image struct image image = {.settings = json_loadb(buffer_string(&text), text.length, 0, NULL)};
    json_int_t format = json_integer_value(json_object_get(image.settings, "format"));
    if (format > IMAGE_FORMAT)
        return refuse(err, -EIO, "the image '%s' has format %lld, which needs a later version of berm", name,
                      format);
    if (format != IMAGE_FORMAT ||
        json_unpack(image.settings, "{ss ss ss so}", "digest", &image.digest, "user", &image.user, "workdir",
                    &image.workdir, "env", &image.variables) < 0 ||
        !is_digest(image.digest))
        return refuse(err, -EIO, "the settings of image '%s' are damaged; build it again", name);
    *ret_image = image;
    image.settings = NULL;
    return 0;
}

void image_free(struct image *image)
{
    json_decref(move_pointer(image->settings));
}
