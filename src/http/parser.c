#include "http/parser.h"

#include <ctype.h>
#include <strings.h>

#include "base/text.h"

enum {
    PLAIN_CHUNK_LINE_MAX = 18, /* sixteen digits and CRLF */
    EXTRAS_MAX = 8192,
};

static struct http_parser *parser_of(llhttp_t *syntax)
{
    return (struct http_parser *)((char *)syntax - offsetof(struct http_parser, syntax));
}

static int on_text(llhttp_t *syntax, const char *text, size_t size)
{
    struct http_parser *parser = parser_of(syntax);
    if (!http_parser_has_head(parser))
        buffer_append(&parser->head, text, size);
    return 0;
}

static int on_name_complete(llhttp_t *syntax)
{
    return on_text(syntax, "", 1);
}

static bool forbids_body(int status)
{
    return status / 100 == 1 || status == 204 || status == 304;
}

/* 1 tells llhttp that no body follows. Older versions expect one wherever a length is given. */
static int on_headers_complete(llhttp_t *syntax)
{
    parser_of(syntax)->keep_alive = llhttp_should_keep_alive(syntax);
    return syntax->type == HTTP_RESPONSE && forbids_body(syntax->status_code);
}

static int on_chunk_header(llhttp_t *syntax)
{
    parser_of(syntax)->remaining = syntax->content_length;
    return 0;
}

static int on_message_complete(llhttp_t *syntax)
{
    parser_of(syntax)->syntax_at_end = true;
    return 0;
}

static const llhttp_settings_t SETTINGS = {
    .on_url = on_text,
    .on_status = on_text,
    .on_header_field = on_text,
    .on_header_field_complete = on_name_complete,
    .on_header_value = on_text,
    .on_headers_complete = on_headers_complete,
    .on_chunk_header = on_chunk_header,
    .on_message_complete = on_message_complete,
};

void http_parser_init(struct http_parser *parser, llhttp_type_t type, size_t head_size_max,
                      size_t header_count_max)
{
    *parser = (struct http_parser){
        .content_length = -1, .head_size_max = head_size_max, .header_count_max = header_count_max};
    llhttp_init(&parser->syntax, type, &SETTINGS);
}

void http_parser_free(struct http_parser *parser)
{
    buffer_free(&parser->head);
}

void http_parser_reset(struct http_parser *parser)
{
    bool keeps_case = parser->keeps_case;
    http_parser_free(parser);
    http_parser_init(parser, parser->syntax.type, parser->head_size_max, parser->header_count_max);
    parser->keeps_case = keeps_case;
}

static const char *next_string(const char *string)
{
    return string + strlen(string) + 1;
}

bool http_parser_header_at(const struct http_parser *parser, size_t index, const char **ret_name,
                           const char **ret_value)
{
    if (index >= parser->header_count)
        return false;
    const char *name = buffer_string(&parser->head) + parser->headers_offset;
    while (index-- > 0)
        name = next_string(next_string(name));
    *ret_name = name;
    *ret_value = next_string(name);
    return true;
}

const char *http_parser_header(const struct http_parser *parser, const char *name)
{
    const char *candidate = buffer_string(&parser->head) + parser->headers_offset;
    for (size_t i = 0; i < parser->header_count; i++) {
        const char *value = next_string(candidate);
        if (strcasecmp(candidate, name) == 0)
            return value;
        candidate = next_string(value);
    }
    return NULL;
}

bool http_is_header_value(const char *text)
{
    for (; *text; text++)
        if ((uint8_t)*text < ' ' || *text == 0x7f)
            return false;
    return true;
}

static bool is_request(const struct http_parser *parser)
{
    return parser->syntax.type == HTTP_REQUEST;
}

static int check_target(const char *target, struct error *err)
{
    if (target[0] != '/')
        return refuse(err, -EBADMSG, "the request's target must start with '/'");
    for (; *target; target++)
        if ((uint8_t)*target <= ' ' || (uint8_t)*target > '~' || *target == '#')
            return refuse(err, -EBADMSG, "the request's target has a character that must be percent-encoded");
    return 0;
}

static int end_start_line(struct http_parser *parser, struct error *err)
{
    if (parser->syntax.http_major != 1 || parser->syntax.http_minor > 1)
        return refuse(err, -EBADMSG, "only HTTP/1.1 and HTTP/1.0 are supported");
    buffer_append(&parser->head, "", 1);
    parser->version_1_0 = parser->syntax.http_minor == 0;
    parser->status = parser->syntax.status_code;
    parser->headers_offset = parser->field_offset = parser->head.length;
    parser->stage = HTTP_IN_HEADERS;
    if (!is_request(parser))
        return 0;
    if (parser->syntax.method == HTTP_CONNECT)
        return refuse(err, -ENOTSUP, "the method CONNECT is not supported");
    parser->method = llhttp_method_name(parser->syntax.method);
    return check_target(buffer_string(&parser->head), err);
}

static int note_header(struct http_parser *parser, const char *name, const char *value, struct error *err)
{
    bool is_length = strcasecmp(name, "content-length") == 0;
    bool is_coding = strcasecmp(name, "transfer-encoding") == 0;
    if ((is_length || is_coding) && (parser->chunked || parser->content_length >= 0))
        return refuse(err, -EBADMSG, "only one Content-Length or Transfer-Encoding header is allowed");
    if (strcasecmp(name, "host") == 0 && http_parser_header(parser, "host"))
        return refuse(err, -EBADMSG, "only one Host header is allowed");

    if (is_length) {
        uint64_t length;
        if (parse_unsigned(value, INT64_MAX, &length) < 0)
            return refuse(err, -EBADMSG, "Content-Length must be a number below 2^63");
        parser->content_length = (int64_t)length;
    } else if (is_coding) {
        if (parser->version_1_0)
            return refuse(err, -EBADMSG, "HTTP/1.0 has no Transfer-Encoding");
        if (strcasecmp(value, "chunked") != 0)
            return refuse(err, -ENOTSUP, "the only supported Transfer-Encoding is chunked");
        parser->chunked = true;
    }
    return 0;
}

static int end_header(struct http_parser *parser, struct error *err)
{
    if (parser->header_count == parser->header_count_max)
        return refuse(err, -E2BIG, "there are more than %zu headers", parser->header_count_max);

    struct buffer *head = &parser->head;
    while (head->length > parser->field_offset && isblank(head->data[head->length - 1]))
        buffer_truncate(head, head->length - 1);
    buffer_append(head, "", 1);
    if (head->failed)
        return fail(err, -ENOMEM, "read headers");

    char *name = (char *)head->data + parser->field_offset;
    const char *value = next_string(name);
    if (!*name || strchr(name, ' ') || value == (char *)head->data + head->length)
        return refuse(err, -EBADMSG, "a header is not of the form 'Name: value'");
    for (char *letter = name; *letter && !parser->keeps_case; letter++)
        *letter = (char)tolower((uint8_t)*letter);

    int r = note_header(parser, name, value, err);
    if (r < 0)
        return r;
    parser->header_count++;
    parser->field_offset = head->length;
    return 0;
}

static int end_head(struct http_parser *parser, struct error *err)
{
    if (is_request(parser) && !parser->version_1_0 && !http_parser_header(parser, "host"))
        return refuse(err, -EBADMSG, "the Host header is missing");

    bool bodiless =
        is_request(parser) ? !parser->chunked && parser->content_length < 0 : forbids_body(parser->status);
    if (bodiless)
        parser->content_length = 0;
    parser->remaining = parser->content_length > 0 ? (uint64_t)parser->content_length : 0;
    parser->stage = parser->content_length == 0  ? HTTP_AT_END
                    : parser->content_length > 0 ? HTTP_IN_SIZED_BODY
                    : parser->chunked            ? HTTP_IN_CHUNK_SIZE
                                                 : HTTP_IN_UNSIZED_BODY;
    return 0;
}

static int end_line(struct http_parser *parser, struct error *err)
{
    bool blank = parser->line_length == 2;
    parser->line_length = 0;
    switch (parser->stage) {
    case HTTP_IN_START_LINE:
        return blank ? 0 : end_start_line(parser, err);
    case HTTP_IN_HEADERS:
        return blank ? end_head(parser, err) : end_header(parser, err);
    case HTTP_IN_CHUNK_SIZE:
        parser->stage = parser->remaining > 0 ? HTTP_IN_CHUNK_DATA : HTTP_IN_TRAILERS;
        return 0;
    case HTTP_IN_CHUNK_END:
        parser->stage = HTTP_IN_CHUNK_SIZE;
        return 0;
    default:
        if (blank)
            parser->stage = HTTP_AT_END;
        return 0;
    }
}

static int check_syntax(struct http_parser *parser, const uint8_t *data, size_t size, struct error *err)
{
    llhttp_errno_t code = llhttp_execute(&parser->syntax, (const char *)data, size);
    /* An offer to upgrade is ignored: the next message is HTTP again. */
    if (code != HPE_OK && code != HPE_PAUSED_UPGRADE)
        return refuse(err, -EBADMSG, "malformed HTTP: %s", llhttp_get_error_reason(&parser->syntax));
    return parser->head.failed ? fail(err, -ENOMEM, "read headers") : 0;
}

static int count_line_byte(struct http_parser *parser, struct error *err)
{
    parser->line_length++;
    if (!http_parser_has_head(parser)) {
        if (++parser->head_size > parser->head_size_max)
            return refuse(err, -E2BIG, "the first line and headers are longer than %zu bytes",
                          parser->head_size_max);
    } else if (parser->stage == HTTP_IN_TRAILERS || parser->line_length > PLAIN_CHUNK_LINE_MAX) {
        if (++parser->extras_size > EXTRAS_MAX)
            return refuse(err, -EBADMSG, "chunk extensions and trailers are longer than %d bytes",
                          EXTRAS_MAX);
    }
    return 0;
}

static int check_line_byte(struct http_parser *parser, uint8_t byte, struct error *err)
{
    bool line_break = byte == '\r' || byte == '\n';
    if (parser->after_cr != (byte == '\n'))
        return refuse(err, -EBADMSG, "lines must end with CRLF, and contain neither CR nor LF");
    if (!line_break && byte != '\t' && (byte < ' ' || byte == 0x7f))
        return refuse(err, -EBADMSG, "malformed HTTP: a line contains a control character");
    if (parser->line_length == 0 && isblank(byte))
        return refuse(err, -EBADMSG, "folded lines are not allowed");
    if (parser->line_length == 0 && parser->stage == HTTP_IN_CHUNK_SIZE && !isxdigit(byte))
        return refuse(err, -EBADMSG, "a chunk must start with its size in hexadecimal");
    if (parser->stage == HTTP_IN_CHUNK_END && !line_break)
        return refuse(err, -EBADMSG, "a chunk is longer than its stated size");
    parser->after_cr = byte == '\r';
    parser->begun |= !line_break;
    return count_line_byte(parser, err);
}

/* Takes bytes up to the end of the line. */
static ssize_t feed_line(struct http_parser *parser, const uint8_t *data, size_t size, struct error *err)
{
    size_t taken = 0;
    bool ended = false;
    while (taken < size && !ended) {
        int r = check_line_byte(parser, data[taken], err);
        if (r < 0)
            return r;
        ended = data[taken++] == '\n';
    }
    int r = check_syntax(parser, data, taken, err);
    if (r >= 0 && ended)
        r = end_line(parser, err);
    return r < 0 ? r : (ssize_t)taken;
}

static ssize_t feed_data(struct http_parser *parser, const uint8_t *data, size_t size, struct buffer *body,
                         struct error *err)
{
    if (parser->stage != HTTP_IN_UNSIZED_BODY) {
        if (size > parser->remaining)
            size = (size_t)parser->remaining;
        parser->remaining -= size;
        if (parser->remaining == 0)
            parser->stage = parser->chunked ? HTTP_IN_CHUNK_END : HTTP_AT_END;
    }
    int r = check_syntax(parser, data, size, err);
    if (r < 0)
        return r;
    if (body)
        buffer_append(body, data, size);
    return body && body->failed ? fail(err, -ENOMEM, "read a body") : (ssize_t)size;
}

ssize_t http_parser_feed(struct http_parser *parser, const uint8_t *data, size_t size, struct buffer *body,
                         struct error *err)
{
    bool had_head = http_parser_has_head(parser);
    size_t taken = 0;
    while (taken < size && parser->stage != HTTP_AT_END && http_parser_has_head(parser) == had_head) {
        bool in_data = parser->stage == HTTP_IN_SIZED_BODY || parser->stage == HTTP_IN_UNSIZED_BODY ||
                       parser->stage == HTTP_IN_CHUNK_DATA;
        ssize_t count = in_data ? feed_data(parser, data + taken, size - taken, body, err)
                                : feed_line(parser, data + taken, size - taken, err);
        if (count < 0)
            return count;
        if (parser->syntax_at_end != (parser->stage == HTTP_AT_END))
            return refuse(err, -EBADMSG, "the message's length is ambiguous");
        taken += (size_t)count;
    }
    return (ssize_t)taken;
}
