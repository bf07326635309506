/* The server against a gateway that is late, refuses, dies or lies. */
#include "rig.h"

#include "../base/support.h"

#define CREATE HEAD("POST /berm/v1/sandboxes"), NULL, 0
#define NARROW HEAD("PUT /sandboxes/@/network"), BYTES("{\"allow_internet_access\": false}")
#define NEW_KEY HEAD("POST /berm/v1/keys"), BYTES("{\"name\": \"bot\"}")

static struct error err;

static int start(void **state)
{
    rig_start();
    return 0;
}

static int stop(void **state)
{
    rig_stop();
    return 0;
}

#define rig_test(function) cmocka_unit_test_setup_teardown(function, start, stop)

static void assert_heard(const char *types)
{
    rig_settle();
    assert_string_equal(buffer_string(&rig.gateway.heard), types);
    buffer_truncate(&rig.gateway.heard, 0);
}

static void kill_gateway(void)
{
    close_fd(&rig.gateway.link);
    rig.gateway.sockets = 0;
}

static void tick(void)
{
    event_active(rig_sandbox()->tick, EV_TIMEOUT, 0);
    rig_settle();
}

/* For rig.while_waiting: lets the patience of every request run out. */
static void lose_patience(void)
{
    struct gateway_request *request;
    TAILQ_FOREACH (request, &rig.api.registry.gateway.requests, entry)
        request->give_up_ms = 0;
}

static struct sandbox *begin_create(void)
{
    struct sandbox *sandbox;
    struct reason refusal;
    struct sandbox_request request = {.policy = "default", .actor.key = "bot"};
    assert_int_equal(sandbox_create(&rig.api.registry, &request, &sandbox, &refusal, &err), 0);
    rig_settle();
    return sandbox;
}

static void test_a_sandbox_runs_only_once_the_gateway_has_both_sockets(void **state)
{
    assert_heard("synced ");
    rig.gateway.deaf = true;
    struct sandbox *sandbox = begin_create();
    assert_true(sandbox->agent_set_up && rig.networks_opened == 1);
    assert_int_equal(sandbox->record.state, SANDBOX_STARTING);
    rig.gateway.deaf = false;
    assert_heard("attach socket socket ");
    assert_int_equal(sandbox->record.state, SANDBOX_RUNNING);
    assert_int_equal(rig_ask(HEAD("DELETE /sandboxes/@"), NULL, 0), 204);
    assert_heard("detach ");
}

static void test_a_start_waits_for_the_next_gateway_but_not_for_ever(void **state)
{
    rig.gateway.absent = true;
    kill_gateway();
    assert_heard("synced ");
    struct sandbox *sandbox = begin_create();
    tick();
    assert_false(sandbox->agent_set_up);
    rig.gateway.absent = false;
    assert_heard("attach synced socket socket ");
    assert_int_equal(sandbox->record.state, SANDBOX_RUNNING);
    assert_int_equal(rig_ask(HEAD("DELETE /sandboxes/@"), NULL, 0), 204);

    rig.gateway.deaf = true;
    begin_create()->network_due_ms = 1;
    tick();
    assert_null(rig_sandbox());
    assert_int_equal(rig_ask(HEAD("GET /berm/v1/sandboxes/@"), NULL, 0), 200);
    assert_contains(buffer_string(&rig.reply.body), "the gateway did not take up its network");
}

static void test_a_refusal_by_the_gateway_or_the_keeper_fails_the_create(void **state)
{
    static const char *const types[] = {"attach", "socket"};
    for (size_t i = 0; i < COUNT_OF(types); i++) {
        rig.gateway.refused = types[i];
        assert_int_equal(rig_ask(CREATE), 429);
        assert_contains(buffer_string(&rig.reply.body), "could not start: the mock refuses");
        assert_null(rig_sandbox());
    }
    rig.gateway.refused = NULL;
    rig.no_sockets = true;
    assert_int_equal(rig_ask(CREATE), 500);
    rig.no_sockets = false;
    assert_int_equal(rig_ask(CREATE), 201);
}

static void test_each_new_link_gets_the_stored_rules_and_only_the_sockets_it_lacks(void **state)
{
    rig_provide_sandbox();
    assert_int_equal(rig_ask(NARROW), 204);
    assert_heard("synced attach socket socket attach ping ");
    close_fd(&rig.gateway.link);
    assert_heard("attach synced ");

    kill_gateway();
    rig.no_sockets = true;
    assert_heard("attach synced ");
    assert_true(json_is_false(
        json_object_get(json_object_get(rig.gateway.last_attach, "network"), "allow_internet_access")));
    assert_false(network_is_ready(rig_sandbox()));
    rig.no_sockets = false;
    tick();
    assert_heard("attach socket socket ");
    assert_true(network_is_ready(rig_sandbox()));
    tick();
    assert_heard("");
}

static void test_an_update_is_acknowledged_by_a_dead_gateway_but_not_by_a_silent_one(void **state)
{
    rig_provide_sandbox();
    rig.while_waiting = lose_patience;
    rig.gateway.deaf = true;
    assert_int_equal(rig_ask(NARROW), 504);
    rig.gateway.absent = true;
    kill_gateway();
    assert_int_equal(rig_ask(NARROW), 204);
    assert_int_equal(rig_ask(HEAD("GET /secrets"), NULL, 0), 503);
}

static json_t *denial(const char *type)
{
    return json_pack("{ss ss ss s{ss ss s{ss}}}", "type", "event", "sandbox", rig.id, "event", type, "detail",
                     "kind", "dns", "host", "a.test", "reason", "message", "the-denial");
}

static void end_at_once(struct frame *frame)
{
    static const char frames[] = "\7\x0d\4\x09\0\0\0\0\0\0\0\0\0\0\0\x08\x09\0\0\0\0\1\0\1\0\0";
    if (frame->type == FRAME_OPEN)
        agent_play(frame->channel,
                   (struct reader){.data = (const uint8_t *)frames, .size = sizeof(frames) - 1});
}

static bool command_is_told_of_a_denial(void)
{
    rig.on_frame = end_at_once;
    assert_int_equal(rig_ask(HEAD("POST /berm/v1/sandboxes/@/commands"), BYTES("{\"argv\": [\"a\"]}")), 200);
    assert_true(rig.reply.whole);
    return memmem(rig.reply.body.data, rig.reply.body.length, BYTES("the-denial")) != NULL;
}

static void test_a_denial_that_is_still_on_its_way_reaches_its_command(void **state)
{
    rig_provide_sandbox();
    rig.gateway.held_back = denial("egress.denied");
    assert_true(command_is_told_of_a_denial());
    assert_false(command_is_told_of_a_denial());

    rig.gateway.deaf = true;
    rig.while_waiting = lose_patience;
    assert_false(command_is_told_of_a_denial());
}

static void test_the_gateway_cannot_forge_the_server_s_events(void **state)
{
    rig_provide_sandbox();
    mock_gateway_say(&rig.gateway, denial("sandbox.end"));
    mock_gateway_say(&rig.gateway, denial("secret.set"));
    mock_gateway_say(&rig.gateway, denial("egress.allowed"));
    rig_settle();
    assert_int_equal(rig_ask(HEAD("GET /berm/v1/sandboxes/@/events"), NULL, 0), 200);
    const char *events = buffer_string(&rig.reply.body);
    assert_true(strstr(events, "egress.allowed") && !strstr(events, "sandbox.end") &&
                !strstr(events, "secret.set"));
}

static void test_a_revoked_key_s_name_is_taken_until_its_secrets_are_gone(void **state)
{
    assert_int_equal(rig_ask(NEW_KEY), 201);
    rig.gateway.refused = "secret.forget";
    assert_int_equal(rig_ask(HEAD("DELETE /berm/v1/keys/bot"), NULL, 0), 204);
    assert_int_equal(rig_ask(NEW_KEY), 429);
    assert_contains(buffer_string(&rig.reply.body), "must be deleted before its name is used again");
    rig.gateway.refused = NULL;
    assert_int_equal(rig_ask(NEW_KEY), 201);
    assert_heard("synced secret.forget secret.forget secret.forget ");

    /* The new key's secrets must not go the same way. */
    kill_gateway();
    assert_heard("synced ");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        rig_test(test_a_sandbox_runs_only_once_the_gateway_has_both_sockets),
        rig_test(test_a_start_waits_for_the_next_gateway_but_not_for_ever),
        rig_test(test_a_refusal_by_the_gateway_or_the_keeper_fails_the_create),
        rig_test(test_each_new_link_gets_the_stored_rules_and_only_the_sockets_it_lacks),
        rig_test(test_an_update_is_acknowledged_by_a_dead_gateway_but_not_by_a_silent_one),
        rig_test(test_a_denial_that_is_still_on_its_way_reaches_its_command),
        rig_test(test_the_gateway_cannot_forge_the_server_s_events),
        rig_test(test_a_revoked_key_s_name_is_taken_until_its_secrets_are_gone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
