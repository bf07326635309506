/* Makes the sandbox's tools trust the gateway's CA, and the operator's own roots. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

/* `certificates` is PEM. Appends to the list `variables` those that lead tools to them. */
must_check int trust_install(const char *certificates, struct buffer *variables, struct error *err);
