#include "sandbox/variables.h"

#include <string.h>

#include "wire/agent_protocol.h"

int variables_append(struct buffer *list, json_t *object, struct error *err)
{
    if (object && !json_is_null(object) && !json_is_object(object))
        return refuse(err, -EINVAL, "environment variables must be an object of strings");

    const char *name;
    json_t *value;
    json_object_foreach (object, name, value) {
        if (!*name || strchr(name, '=') || !json_is_string(value))
            return refuse(err, -EINVAL,
                          "the variable '%.100s' needs a name without '=', and a string as its value", name);
        size_t length = strlen(name) + 1 + json_string_length(value);
        if (length > ARGUMENT_SIZE_MAX)
            return refuse(err, -E2BIG, "the variable '%.100s' is longer than the limit of %d bytes", name,
                          ARGUMENT_SIZE_MAX);
        put_u32(list, (uint32_t)length + 1);
        buffer_printf(list, "%s=%s", name, json_string_value(value));
        put_u8(list, 0);
    }
    return list->failed ? fail(err, -ENOMEM, "list the variables") : 0;
}
