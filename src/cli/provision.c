#include "cli/provision.h"

#include "cli/copy.h"
#include "cli/location.h"
#include "cli/print.h"

static int check_mounts(const struct options *options, struct error *err)
{
    for (size_t i = 0; i < options->mounts.count; i++) {
        struct mount mount;
        int r = mount_parse(options->mounts.items[i], &mount, err);
        if (r < 0)
            return r;
        if (access(mount.host, R_OK) < 0)
            return fail_errno(err, "--mount: %s", mount.host);
    }
    return 0;
}

int provision_create(struct api *api, const struct options *options, bool attached, json_t **ret_sandbox,
                     struct error *err)
{
    autojson json_t *sandbox = NULL;
    autojson json_t *request =
        json_pack("{sb ss* ss*}", "attached", attached, "policy", options->policy, "image", options->image);
    int r = request ? check_mounts(options, err) : fail(err, -ENOMEM, "compose a request");
    if (r >= 0)
        r = set_text(request, "tier", options->tier, err);
    if (r >= 0)
        r = set_text(request, "workdir", options->workdir, err);
    if (r >= 0)
        r = set_timeout(request, options->timeout_ms, err);
    if (r >= 0)
        r = api_call(api, "POST", "/sandboxes", request, &sandbox, err);
    if (r < 0)
        return r;

    const char *id = json_string_member(sandbox, "id");
    if (!id || !is_sandbox_id(id))
        return refuse(err, -EBADMSG, "the server's reply lacks the sandbox's id");
    const char *warning = json_string_member(sandbox, "warning");
    if (warning)
        complain("%s", warning);
    *ret_sandbox = move_pointer(sandbox);
    return 0;
}

int provision_mounts(struct api *api, const char *id, const struct options *options, struct error *err)
{
    for (size_t i = 0; i < options->mounts.count; i++) {
        struct mount mount;
        int r = mount_parse(options->mounts.items[i], &mount, err);
        if (r >= 0)
            r = copy_in_as(api, id, mount.host, mount.guest, err);
        if (r < 0)
            return fail_within(err, r, "--mount");
    }
    return 0;
}

void provision_discard(struct api *api, const char *id)
{
    struct error err;
    struct api_path path = api_path("/sandboxes/%s", id);
    if (api_call(api, "DELETE", path.text, NULL, NULL, &err) < 0 && api->status != 410)
        complain("could not confirm the end of sandbox %s: %s", id, err.message);
}
