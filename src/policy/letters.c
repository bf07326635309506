#include "policy/letters.h"

#include "base/text.h"

void lower_case(char *text)
{
    for (; *text; text++)
        if (*text >= 'A' && *text <= 'Z')
            *text = (char)(*text - 'A' + 'a');
}

bool has_control_character(const char *text)
{
    autofree_buffer struct buffer printable = {0};
    append_printable(&printable, text);
    return !string_equal(buffer_string(&printable), text);
}
