/* Asks another program about its settings. */
#pragma once

#include "base/buffer.h"

/* Runs it in the root folder, where no project's files can answer for the machine, and appends what it
 * prints. Its errors are dropped, as they may repeat credentials. False unless it succeeded in time. */
bool ask_program(const char *const *argv, struct buffer *answer);
