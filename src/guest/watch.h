/* Watches on directories. One is either streamed on its channel or polled, in which case it outlives servers.
 */
#pragma once

#include "guest/channel.h"

channel_operation operation_watch, operation_create_watcher, operation_poll_watcher, operation_remove_watcher;

void watchers_step(void);
void watchers_prepare(void);
