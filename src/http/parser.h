/* Reads one HTTP/1.x message, a request or a reply.
 *
 * llhttp checks the syntax. What it tolerates differs between versions, so the framing is followed here as
 * well, and a message on whose extent the two disagree is refused. */
#pragma once

#include <llhttp.h>

#include "base/buffer.h"
#include "base/error.h"

enum http_stage {
    HTTP_IN_START_LINE,
    HTTP_IN_HEADERS,
    HTTP_IN_SIZED_BODY,
    HTTP_IN_UNSIZED_BODY, /* a reply that ends with its connection */
    HTTP_IN_CHUNK_SIZE,
    HTTP_IN_CHUNK_DATA,
    HTTP_IN_CHUNK_END,
    HTTP_IN_TRAILERS,
    HTTP_AT_END,
};

struct http_parser {
    enum http_stage stage;
    bool keeps_case; /* of header names; the caller may set it */
    bool begun;      /* more than blank lines has come */

    /* Set once the head is complete. */
    const char *method;
    int status;
    bool version_1_0;
    bool keep_alive;
    int64_t content_length; /* -1 if the head does not give it */
    uint64_t remaining;     /* of a sized body, or of the chunk */
    struct buffer head;     /* strings: the target or reason, then each header's name and value */

    /* Private. */
    llhttp_t syntax;
    bool syntax_at_end;
    size_t head_size_max, head_size;
    size_t header_count_max, header_count;
    size_t headers_offset;
    size_t field_offset;
    size_t line_length;
    size_t extras_size; /* of chunk extensions and trailers */
    bool after_cr;
    bool chunked;
};

void http_parser_init(struct http_parser *parser, llhttp_type_t type, size_t head_size_max,
                      size_t header_count_max);
void http_parser_free(struct http_parser *parser);

/* Frees the message, and gets ready for the next. */
void http_parser_reset(struct http_parser *parser);

/* Returns how many bytes it took: all, unless the head or the message ended first. Appends the body's bytes
 * to `body`, which may be NULL. -E2BIG past a limit on the head, -ENOTSUP for a feature that berm lacks,
 * -ENOMEM, or -EBADMSG. */
must_check ssize_t http_parser_feed(struct http_parser *parser, const uint8_t *data, size_t size,
                                    struct buffer *body, struct error *err);

static inline bool http_parser_has_head(const struct http_parser *parser)
{
    return parser->stage > HTTP_IN_HEADERS;
}

/* Names are in lower case unless `keeps_case` is set, and values are trimmed. */
bool http_parser_header_at(const struct http_parser *parser, size_t index, const char **ret_name,
                           const char **ret_value);
const char *http_parser_header(const struct http_parser *parser, const char *name);

/* Whether text can stand as a header's value without changing the message around it. */
bool http_is_header_value(const char *text);
