/* Carries this process's input, signals and window size to a command.
 *
 * Input and signals each have a thread and a connection, so that neither waits for the other, or for a reader
 * of the output. Nothing joins the threads: they end with the process, which runs one command at most. */
#pragma once

#include "cli/api.h"

/* From here on, signals are kept for the command. A second one kills it, and ends this process. */
must_check int relay_prepare(bool terminal, struct error *err);

/* `command_path` is the command's place in the API. */
must_check int relay_start(const struct api *api, const char *command_path, bool input, struct error *err);

/* A command that ends within a few milliseconds is spared the thread for signals. One of these two must
 * therefore come before anything that may wait. */
must_check int relay_before_read(int fd, struct error *err);
must_check int relay_before_write(int fd, size_t size, struct error *err);

/* Sends a signal to the command, from the calling thread. */
void relay_signal(int signal);

/* The command is over. Gives the terminal back, and lets signals end this process again. */
void relay_stop(void);

/* Why input could not be delivered, or NULL. The relay kills a command that would wait for it in vain. */
const char *relay_failure(void);
