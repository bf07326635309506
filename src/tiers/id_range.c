#include "tiers/id_range.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "wire/keeper_protocol.h"

#define CLAIMS_DIRECTORY "/run/berm"

/* Above what useradd and systemd hand out, and ending below 2^31, where programs start to go wrong. */
#define FIRST_ID 0x70000000U

int id_range_claim(uint32_t hint, uid_t *ret_first, struct error *err)
{
    if (mkdir(CLAIMS_DIRECTORY, 0700) < 0 && errno != EEXIST)
        return fail_errno(err, "create " CLAIMS_DIRECTORY);
    autoclose int claims =
        open(CLAIMS_DIRECTORY "/id-ranges", O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);
    if (claims < 0)
        return fail_errno(err, "open " CLAIMS_DIRECTORY "/id-ranges");

    for (uint32_t tried = 0; tried < SANDBOXES_MAX; tried++) {
        uint32_t slot = (hint + tried) % SANDBOXES_MAX;
        struct flock claim = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = slot, .l_len = 1};
        if (fcntl(claims, F_OFD_SETLK, &claim) == 0) {
            *ret_first = FIRST_ID + slot * ID_RANGE_SIZE;
            return move_fd(&claims);
        }
        if (errno != EAGAIN && errno != EACCES)
            return fail_errno(err, "claim a range of user ids");
    }
    return refuse(err, -EAGAIN, "this host already runs %d sandboxes, which is the limit", SANDBOXES_MAX);
}
