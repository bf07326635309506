/* The user's terminal. */
#pragma once

#include <stdbool.h>

#include "base/json.h"

/* {cols, rows}; 80 by 24 if there is no terminal. */
json_t *terminal_size(void);

/* Whether standard input is a terminal that another job has. */
bool terminal_in_background(void);

/* Does nothing unless standard input is a terminal and this job has it. */
void terminal_make_raw(void);

/* Safe in a signal handler. */
void terminal_restore(void);
