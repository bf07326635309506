#pragma once

#include "base/error.h"

/* Gives the caller's new network namespace its address, and routes for TCP alone to everywhere else. */
must_check int network_routes_install(struct error *err);
