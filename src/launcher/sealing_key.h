/* The key that seals what the gateway stores. It lies with the settings, so a copy of the state lacks it. */
#pragma once

#include "base/error.h"

/* Returns a descriptor to read it from. The first call on a host creates it. */
must_check int sealing_key_open(struct error *err);
