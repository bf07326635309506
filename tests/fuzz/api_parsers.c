/* The API's small parsers. What each accepts is written out again, and must then mean the same. */
#include "api/base64.h"
#include "api/e2b/connect.h"
#include "api/e2b/e2b.h"
#include "api/e2b/listing.h"
#include "api/fields.h"
#include "api/router.h"
#include "http/url.h"

#include "../unit/base/fixtures.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static struct error err;

static void check_base64(const uint8_t *data, size_t size, const char *text)
{
    autofree_buffer struct buffer header = {0}, decoded = {0};
    buffer_append_string(&header, "Basic ");
    base64_encode(&header, data, size);
    require(base64_decode(&decoded, buffer_string(&header) + strlen("Basic ")) == 0);
    require(decoded.length == size && memcmp(buffer_string(&decoded), data, size) == 0);
    size_t added = base64_decode(&decoded, text) == 0 ? strcspn(text, "=") * 3 / 4 : 0;
    require(decoded.length == size + added);

    char user[NAME_SIZE];
    size_t length = strcspn(text, ":");
    bool taken = basic_user_parse(buffer_string(&header), user, &err) == 0;
    require(taken == (strlen(text) == size && length < NAME_SIZE));
    require(!taken || (strlen(user) == length && after_prefix(text, user)));
}

static void check_destination(const uint8_t *data, size_t size, const char *text)
{
    uint16_t port;
    char id[SANDBOX_ID_SIZE], written[64], image[NAME_SIZE];
    if (port_parse((const char *)data, size, &port) == 0) {
        format_string(written, sizeof(written), "%u", port);
        require(port > 0 && strlen(written) == size && string_equal(written, text));
    }
    if (sandbox_host_parse(text, &port, id) == 0) {
        format_string(written, sizeof(written), "%u-%s", port, id);
        require(is_sandbox_id(id) && after_prefix(text, written) && strcspn(text, ".") == strlen(written));
    }
    if (image_of_template(text, image)) {
        const char *tag = after_prefix(text, image);
        require(tag && (!*tag || string_equal(tag, ":default")));
    }
}

static void check_route(const char *text)
{
    autofree_buffer struct buffer path = {0};
    buffer_printf(&path, "/a/%s", text);
    char *found[ROUTE_PARAMETERS_MAX] = {0};
    if (route_match("/a/{}/b/{}", buffer_string(&path), found) == 1)
        require(strchr(text, '/') == strstr(text, "/b/") && strrchr(text, '/') == strchr(text, '/') + 2 &&
                *found[0] && *found[1]);
    free(found[0]);
    free(found[1]);
}

static void escape_twice(struct buffer *out, const char *text, const char *separator)
{
    autofree_buffer struct buffer once = {0};
    url_encode(&once, text);
    url_encode(out, buffer_string(&once));
    buffer_append_string(out, separator);
}

static void check_metadata_filter(const char *text)
{
    autojson json_t *filter = NULL;
    autojson json_t *again = NULL;
    if (metadata_filter_parse(text, &filter, &err) < 0)
        return;
    autofree_buffer struct buffer written = {0};
    const char *name;
    json_t *value;
    json_object_foreach (filter, name, value) {
        escape_twice(&written, name, "=");
        escape_twice(&written, json_string_value(value), "&");
    }
    require(metadata_filter_parse(buffer_string(&written), &again, &err) == 0 && json_equal(filter, again));
}

static void check_fields(json_t *message)
{
    const char *name;
    json_t *value;
    json_object_foreach (message, name, value) {
        int64_t number;
        const char *text = NULL;
        if (field_string(message, name, &text, &err) == 0 && text)
            require(strlen(text) == json_string_length(value));
        if (!json_is_null(value) && field_integer(message, name, -5, INT32_MAX, &number, &err) == 0)
            require(number >= -5 && number <= INT32_MAX &&
                    (double)number == (text ? strtod(text, NULL) : json_number_value(value)));
    }
}

static void check_envelopes(const uint8_t *data, size_t size)
{
    const size_t limit = 200, envelope = 5;
    autofree_buffer struct buffer bytes = {0};
    buffer_append(&bytes, data, size);
    for (;;) {
        autojson json_t *message = NULL;
        size_t before = bytes.length;
        int r = connect_take_message(&bytes, limit, &message, &err);
        if (!message) {
            require(bytes.length == before && (r < 0 || before < envelope + limit));
            return;
        }
        require(r == 0 && json_is_object(message));
        require(before - bytes.length == envelope + data[size - before + envelope - 1]);
        check_fields(message);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    autofree char *text = strndup((const char *)data, size);
    check_base64(data, size, text);
    check_destination(data, size, text);
    check_route(text);
    check_metadata_filter(text);
    check_envelopes(data, size);
    return 0;
}
