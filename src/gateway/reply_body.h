/* A reply's body on its way to the guest: inflated if it has to be scrubbed, scrubbed, and framed again. */
#pragma once

#include <zlib.h>

#include "gateway/scrubber.h"

/* Starts zeroed. */
struct reply_body {
    struct buffer arrived;
    bool chunked; /* as it leaves */

    /* Private. */
    bool inflating;
    bool member_ended;
    bool more_to_inflate;
    z_stream inflater;
};

/* -ENOTSUP for a Content-Encoding that cannot be seen through. Returns 1 if the body will be inflated. */
must_check int reply_body_decode(struct reply_body *body, const char *encoding);
void reply_body_free(struct reply_body *body);

/* Whether there is work to do without more arriving. */
bool reply_body_is_pending(const struct reply_body *body);

/* Passes on a bounded amount, however well it was compressed. */
must_check int reply_body_pass(struct reply_body *body, struct scrubber *scrubber, struct buffer *out);

/* Once all has arrived and been passed. -EBADMSG if its compression is cut short. */
must_check int reply_body_finish(struct reply_body *body, struct scrubber *scrubber, struct buffer *out);
