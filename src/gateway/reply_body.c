#include "gateway/reply_body.h"

#include <strings.h>

#include "gateway/heads.h"

enum {
    INFLATED_AT_ONCE = 64 * 1024,
    ZLIB_OR_GZIP = 32,
};

int reply_body_decode(struct reply_body *body, const char *encoding)
{
    if (!*encoding || strcasecmp(encoding, "identity") == 0)
        return 0;
    if (body->inflating || (strcasecmp(encoding, "gzip") != 0 && strcasecmp(encoding, "x-gzip") != 0 &&
                            strcasecmp(encoding, "deflate") != 0))
        return -ENOTSUP;
    if (inflateInit2(&body->inflater, MAX_WBITS + ZLIB_OR_GZIP) != Z_OK)
        return -ENOMEM;
    body->inflating = body->member_ended = true;
    return 1;
}

void reply_body_free(struct reply_body *body)
{
    if (body->inflating)
        (void)inflateEnd(&body->inflater);
    buffer_free(&body->arrived);
    *body = (struct reply_body){0};
}

bool reply_body_is_pending(const struct reply_body *body)
{
    return body->arrived.length > 0 || body->more_to_inflate;
}

static void frame(const struct reply_body *body, const struct buffer *clean, struct buffer *out)
{
    out->failed |= clean->failed;
    if (body->chunked)
        append_chunk(out, clean->data, clean->length);
    else
        buffer_append(out, clean->data, clean->length);
}

static int inflate_some(struct reply_body *body, struct scrubber *scrubber, struct buffer *clean)
{
    static uint8_t inflated[INFLATED_AT_ONCE];
    z_stream *inflater = &body->inflater;
    if (body->member_ended && inflateReset(inflater) != Z_OK)
        return -EIO;
    inflater->next_in = body->arrived.data;
    inflater->avail_in = (uInt)body->arrived.length;
    inflater->next_out = inflated;
    inflater->avail_out = sizeof(inflated);
    int status = inflate(inflater, Z_SYNC_FLUSH);
    if (status != Z_OK && status != Z_STREAM_END && status != Z_BUF_ERROR)
        return -EBADMSG;
    body->member_ended = status == Z_STREAM_END;
    body->more_to_inflate = !body->member_ended && inflater->avail_out == 0;
    buffer_consume(&body->arrived, body->arrived.length - inflater->avail_in);
    scrubber_feed(scrubber, inflated, sizeof(inflated) - inflater->avail_out, clean);
    return 0;
}

int reply_body_pass(struct reply_body *body, struct scrubber *scrubber, struct buffer *out)
{
    autofree_buffer struct buffer clean = {0};
    int r = 0;
    if (body->inflating) {
        r = inflate_some(body, scrubber, &clean);
    } else {
        scrubber_feed(scrubber, body->arrived.data, body->arrived.length, &clean);
        buffer_truncate(&body->arrived, 0);
    }
    frame(body, &clean, out);
    return r;
}

int reply_body_finish(struct reply_body *body, struct scrubber *scrubber, struct buffer *out)
{
    if (body->inflating && !body->member_ended)
        return -EBADMSG;
    autofree_buffer struct buffer clean = {0};
    scrubber_flush(scrubber, &clean);
    frame(body, &clean, out);
    if (body->chunked)
        buffer_append_string(out, LAST_CHUNK);
    return 0;
}
