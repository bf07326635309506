/* A sandbox's way from starting to ended. Each step is committed before it is taken, and the keeper is told
 * to keep a sandbox before the database calls it running, so that a server which dies at any point leaves
 * its successor a record of everything that exists. */
#pragma once

#include "sandbox/admission.h"

/* The sandbox is starting when this returns. */
must_check int sandbox_create(struct registry *registry, const struct sandbox_request *request,
                              struct sandbox **ret_sandbox, struct reason *refusal, struct error *err);

/* Counted from now, and held to the lifetime. */
must_check int sandbox_set_timeout(struct sandbox *sandbox, int64_t timeout_ms, const struct actor *actor,
                                   struct error *err);

/* Stores the narrowing, and then sends it to the gateway. It is in force once a later ping is answered. */
must_check int sandbox_set_network(struct sandbox *sandbox, json_t *network, const struct actor *actor,
                                   struct reason *refusal, struct error *err);

/* Goes ahead even if it cannot be recorded. The first reason stands. `actor` may be NULL. */
void sandbox_kill(struct sandbox *sandbox, const struct actor *actor, struct reason reason);

/* Asks the keeper for a reading, which an AWAIT_READING waiter added next will wait for. */
void sandbox_measure(struct sandbox *sandbox, bool counters_only);

/* A command is about to run, so readings are wanted often. */
void sandbox_expect_activity(struct sandbox *sandbox);

/* Takes over what earlier servers left, and connects to the gateway. */
must_check int sandboxes_recover(struct registry *registry, struct error *err);

/* Frees the server's memory, and leaves the sandboxes running. */
void sandboxes_release(struct registry *registry);
