/* Small checks and changes of the text in a policy or a request. */
#pragma once

#include <stdbool.h>

/* ASCII only, in place. */
void lower_case(char *text);

/* Also true for bytes that are not UTF-8. */
bool has_control_character(const char *text);
