/* Where berm's settings, data and programs are. */
#pragma once

#include <limits.h>

#include "base/error.h"

#define DEFAULT_CONFIG_DIRECTORY "/etc/berm"
#define DEFAULT_STATE_DIRECTORY "/var/lib/berm"

/* Within the state directory. */
#define ADMIN_SOCKET_NAME "berm.sock"
#define ON_DEMAND_LOG_NAME "berm.log"

/* $BERM_CONFIG and $BERM_STATE, or their defaults. */
const char *config_directory(void);
const char *state_directory(void);

/* The path of one of berm's programs, which lie beside the running one. */
must_check int sibling_program(const char *name, char ret_path[PATH_MAX], struct error *err);
