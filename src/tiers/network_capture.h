#pragma once

#include "base/error.h"

/* Lands all outbound TCP of the caller's new network namespace on the gateway's listener.
 * Returns the netlink socket that it used, since closing that at once would wait for an RCU grace period. */
must_check int network_capture_install(struct error *err);
