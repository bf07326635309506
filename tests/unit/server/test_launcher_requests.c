#include "base/unix_socket.h"
#include "launcher/requests.h"

#include "../base/support.h"

static const struct launcher_request SOUND = {
    .type = LAUNCHER_START,
    .syscalls = SYSCALLS_STRICT,
    .allow_root = 1,
    .millicpus = 1500,
    .processes = 100,
    .memory_bytes = 1 << 28,
    .disk_bytes = 1 << 29,
    .lifetime_ms = 60000,
    .id = "abcdefghij0123456789",
    .image_digest = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef",
    .policy = "default",
};

static bool is_taken(const struct launcher_request *request)
{
    struct sandbox_spec spec;
    struct error err;
    return spec_from_request(request, &spec, &err) == 0;
}

#define assert_taken_with(field, value, taken)             \
    do {                                                   \
        struct launcher_request request = SOUND;           \
        request.field = (value);                           \
        assert_row(is_taken(&request) == (taken), #field); \
    } while (0)

#define assert_range(field)                                    \
    do {                                                       \
        assert_taken_with(field, LIMITS_MIN.field - 1, false); \
        assert_taken_with(field, LIMITS_MIN.field, true);      \
        assert_taken_with(field, LIMITS_MAX.field, true);      \
        assert_taken_with(field, LIMITS_MAX.field + 1, false); \
    } while (0)

static void test_a_sound_request_becomes_its_spec(void **state)
{
    struct sandbox_spec spec;
    struct error err;
    assert_int_equal(spec_from_request(&SOUND, &spec, &err), 0);
    assert_string_equal(spec.id, SOUND.id);
    assert_string_equal(spec.image_digest, SOUND.image_digest);
    assert_string_equal(spec.policy, SOUND.policy);
    assert_true(spec.allow_root && spec.syscalls == SYSCALLS_STRICT && spec.directory == -1);
    const struct limits limits = {1500, 100, 1 << 28, 1 << 29, 60000};
    assert_memory_equal(&spec.limits, &limits, sizeof(limits));
}

static void test_every_number_is_bounded(void **state)
{
    assert_range(millicpus);
    assert_range(processes);
    assert_range(memory_bytes);
    assert_range(disk_bytes);
    assert_range(lifetime_ms);
    assert_taken_with(isolation, ISOLATION_MICROVM, true);
    assert_taken_with(isolation, ISOLATION_COUNT, false);
    assert_taken_with(syscalls, SYSCALLS_CUSTOM, true);
    assert_taken_with(syscalls, SYSCALLS_CUSTOM + 1, false);
    assert_taken_with(allow_root, 2, false);
}

static void test_no_name_can_be_a_path_or_run_past_its_field(void **state)
{
    assert_taken_with(id[3], '/', false);
    assert_taken_with(id[3], 0, false);
    assert_taken_with(id[SANDBOX_ID_LENGTH], 'a', false);
    assert_taken_with(image_digest[3], '/', false);
    assert_taken_with(image_digest[DIGEST_LENGTH], 'a', false);
    assert_taken_with(policy[3], '/', false);
    assert_taken_with(policy[0], '.', false);
    assert_taken_with(policy[0], 0, false);

    struct launcher_request request = SOUND;
    memset(request.policy, 'a', NAME_LENGTH_MAX);
    assert_true(is_taken(&request));
    request.policy[NAME_LENGTH_MAX] = 'a';
    assert_false(is_taken(&request));
}

static void test_a_packet_of_another_size_or_type_is_ignored(void **state)
{
    autoclose int server = -1, launcher = -1;
    open_pair(SOCK_SEQPACKET, &server, &launcher);
    struct launcher_request packet[2] = {{.type = LAUNCHER_SERVER_READY}, {.type = 99}};
    for (size_t size = sizeof(*packet) - 1; size <= sizeof(*packet) + 1; size++) {
        assert_int_equal(send_with_fd(server, packet, size, -1), 0);
        assert_int_equal(handle_request(NULL, NULL, launcher),
                         size == sizeof(*packet) ? LAUNCHER_SERVER_READY : 0);
    }
    assert_int_equal(send_with_fd(server, &packet[1], sizeof(*packet), -1), 0);
    assert_int_equal(handle_request(NULL, NULL, launcher), 0);
    close_fd(&server);
    assert_int_equal(handle_request(NULL, NULL, launcher), -EPIPE);
}

static void test_a_refused_start_is_answered_on_its_link(void **state)
{
    autoclose int server = -1, launcher = -1, ours = -1, theirs = -1;
    open_pair(SOCK_SEQPACKET, &server, &launcher);
    open_pair(SOCK_SEQPACKET, &ours, &theirs);
    struct launcher_request request = {.type = LAUNCHER_START};
    assert_int_equal(send_with_fd(server, &request, sizeof(request), theirs), 0);
    close_fd(&theirs);
    assert_int_equal(handle_request(NULL, NULL, launcher), LAUNCHER_START);

    struct {
        struct keeper_message message;
        struct error failure;
    } answer = {0};
    assert_true(recv(ours, &answer, sizeof(answer), 0) > 0);
    assert_int_equal(answer.message.type, KEEPER_FAILED);
    assert_int_equal(answer.message.value, EINVAL);
    assert_contains(answer.failure.message, "malformed id");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_sound_request_becomes_its_spec),
        cmocka_unit_test(test_every_number_is_bounded),
        cmocka_unit_test(test_no_name_can_be_a_path_or_run_past_its_field),
        cmocka_unit_test(test_a_packet_of_another_size_or_type_is_ignored),
        cmocka_unit_test(test_a_refused_start_is_answered_on_its_link),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
