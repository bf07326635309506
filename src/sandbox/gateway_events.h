/* What the gateway reports, for the record. */
#pragma once

#include "store/events.h"

/* The gateway faces hostile bytes, so it may write only its own kinds of event. `sandbox` may be NULL. */
void gateway_event_record(struct store *store, const char *sandbox, const char *type, json_t *detail);
