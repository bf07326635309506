#include "api/body_reader.h"

#include <strings.h>

#include "api/failure.h"

enum {
    INFLATED_AHEAD = 128 * 1024,
    GZIP_ONLY = 16,
};

int body_reader_init(struct body_reader *reader, struct http_exchange *exchange, struct error *err)
{
    reader->exchange = exchange;
    const char *encoding = http_header(exchange, "Content-Encoding");
    if (!encoding || strcasecmp(encoding, "identity") == 0)
        return 0;
    if (strcasecmp(encoding, "gzip") != 0)
        return refuse(err, -WRONG_MEDIA_TYPE, "the Content-Encoding '%.50s' is not supported; gzip is",
                      encoding);
    if (inflateInit2(&reader->inflater, MAX_WBITS + GZIP_ONLY) != Z_OK)
        return fail(err, -ENOMEM, "inflate the body");
    reader->gzip = true;
    return 0;
}

void body_reader_release(struct body_reader *reader)
{
    if (reader->gzip)
        (void)inflateEnd(&reader->inflater);
    buffer_free(&reader->inflated);
}

static int inflate_ahead(struct body_reader *reader, struct error *err)
{
    z_stream *inflater = &reader->inflater;
    while (reader->inflated.length < INFLATED_AHEAD) {
        const struct buffer *body = http_body(reader->exchange);
        if (reader->member_ended && body->length == 0)
            return 0;
        if (reader->member_ended && inflateReset(inflater) != Z_OK)
            return fail(err, -EIO, "inflate the body");

        inflater->next_in = body->data;
        inflater->avail_in = (uInt)body->length;
        inflater->next_out = buffer_reserve(&reader->inflated, INFLATED_AHEAD);
        inflater->avail_out = INFLATED_AHEAD;
        if (!inflater->next_out)
            return fail(err, -ENOMEM, "inflate the body");
        int status = inflate(inflater, Z_NO_FLUSH);
        buffer_commit(&reader->inflated, INFLATED_AHEAD - inflater->avail_out);
        http_body_consume(reader->exchange, body->length - inflater->avail_in);

        reader->member_ended = status == Z_STREAM_END;
        if (status == Z_BUF_ERROR)
            return http_body_complete(reader->exchange) ? refuse(err, -EINVAL, "the gzip body is cut short")
                                                        : 0;
        if (status != Z_OK && status != Z_STREAM_END)
            return refuse(err, -EINVAL, "the body is not valid gzip: %s",
                          inflater->msg ? inflater->msg : "unknown fault");
    }
    return 0;
}

int body_reader_peek(struct body_reader *reader, struct reader *ret_bytes, bool *ret_last, struct error *err)
{
    int r = reader->gzip ? inflate_ahead(reader, err) : 0;
    if (r < 0)
        return r;
    const struct buffer *body = http_body(reader->exchange);
    const struct buffer *bytes = reader->gzip ? &reader->inflated : body;
    *ret_bytes = (struct reader){.data = bytes->data, .size = bytes->length};
    *ret_last = http_body_complete(reader->exchange) &&
                (!reader->gzip || (reader->member_ended && body->length == 0));
    return 0;
}

void body_reader_consume(struct body_reader *reader, size_t size)
{
    if (reader->gzip)
        buffer_consume(&reader->inflated, size);
    else
        http_body_consume(reader->exchange, size);
}
