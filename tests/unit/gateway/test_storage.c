#include <openssl/x509v3.h>

#include "gateway/authority.h"
#include "gateway/names.h"
#include "gateway/secret_requests.h"

#include "../base/support.h"

static struct scratch scratch;
static struct sealed_files files;
static struct error err;

static int set_up(void **state)
{
    scratch_create(&scratch);
    files = (struct sealed_files){.directory = scratch.fd, .key = {1, 2, 3}};
    return 0;
}

static int tear_down(void **state)
{
    scratch_remove(&scratch);
    return 0;
}

static int unseal(const char *name)
{
    autofree_buffer struct buffer text = {0};
    int r = sealed_read(&files, name, &text, &err);
    assert_string_equal(buffer_string(&text), r == 0 ? "plain" : "");
    return r;
}

static void test_a_sealed_file_opens_only_whole_under_its_name_and_key(void **state)
{
    autofree_buffer struct buffer text = {0}, sealed = {0};
    buffer_append_string(&text, "plain");
    assert_int_equal(sealed_write(&files, "one", &text, &err), 0);
    assert_int_equal(unseal("one"), 0);
    assert_int_equal(unseal("other"), -ENOENT);
    assert_int_equal(linkat(scratch.fd, "one", scratch.fd, "other", 0), 0);
    assert_int_equal(unseal("other"), -EBADMSG);

    assert_int_equal(read_file_at(scratch.fd, "one", 999, &sealed), 0);
    autoclose int file = openat(scratch.fd, "one", O_WRONLY);
    for (size_t i = 0; i < sealed.length; i++) {
        assert_int_equal(pwrite(file, &(uint8_t){sealed.data[i] ^ 1}, 1, (off_t)i), 1);
        assert_int_equal(unseal("one"), -EBADMSG);
        assert_int_equal(pwrite(file, sealed.data + i, 1, (off_t)i), 1);
    }
    files.key[31] ^= 1;
    assert_int_equal(unseal("one"), -EBADMSG);
}

static int ask(struct vault *vault, const char *verb, const char *key, const char *name, const char *value)
{
    autojson json_t *packet = json_pack("{ss ss ss*}", "key", key, "name", name, "value", value);
    autojson json_t *result = NULL;
    int r = serve_secret_request(vault, verb, packet, &result, &err);
    autofree char *shown = json_dumps(result, 0);
    assert_null(strstr(shown ? shown : err.message, "-value"));
    return r;
}

static void test_the_server_reaches_only_the_secrets_of_the_key_that_it_names(void **state)
{
    struct vault vault;
    assert_int_equal(vault_open(&vault, &files, &err), 0);
    assert_int_equal(vault_set(&vault, OPERATOR, "api", "operator-value", NULL, &err), 0);
    assert_int_equal(ask(&vault, "get", "ann", "api", NULL), -ENOENT);
    assert_int_equal(ask(&vault, "update", OPERATOR, "api", "forged-value"), -EINVAL);
    assert_int_equal(ask(&vault, "forget", OPERATOR, "", NULL), -EINVAL);
    assert_int_equal(ask(&vault, "create", "ann", "api", "first-value"), 0);
    assert_int_equal(ask(&vault, "create", "ann", "api", "again-value"), -EEXIST);
    assert_int_equal(ask(&vault, "update", "ann", "api", "second-value"), 0);
    assert_int_equal(ask(&vault, "list", "ann", "", NULL), 0);
    assert_int_equal(ask(&vault, "create", "bob", "api", "other-value"), 0);
    assert_int_equal(ask(&vault, "forget", "bob", "", NULL), 0);
    vault_close(&vault);

    assert_int_equal(vault_open(&vault, &files, &err), 0);
    assert_string_equal(vault_value(&vault, OPERATOR, "api"), "operator-value");
    assert_string_equal(vault_value(&vault, "ann", "api"), "second-value");
    assert_null(vault_value(&vault, "bob", "api"));
    vault_close(&vault);
}

static void test_a_bad_value_loses_nothing(void **state)
{
    static const char *const values[] = {"", "a\r\nX-Other: b", "a\tb", " a", "a ", "\xff"};
    struct vault vault;
    assert_int_equal(vault_open(&vault, &files, &err), 0);
    assert_int_equal(vault_set(&vault, OPERATOR, "api", "a b", NULL, &err), 0);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        assert_row(vault_set(&vault, OPERATOR, "api", values[i], NULL, &err) == -EINVAL, values[i]);
    assert_int_equal(vault_set(&vault, OPERATOR, "../api", "a", NULL, &err), -EINVAL);
    assert_string_equal(vault_value(&vault, OPERATOR, "api"), "a b");
    vault_close(&vault);
}

static struct host host_named(const char *text)
{
    struct host host;
    assert_int_equal(host_parse(text, strlen(text), &host), 0);
    return host;
}

static uint32_t add_name(struct names *names, const char *text)
{
    struct host host = host_named(text);
    return names_add(names, &host)->address;
}

static void test_addresses_survive_a_restart_in_the_middle_of_a_write(void **state)
{
    struct names names = {.directory = scratch.fd, .file_name = "names"};
    uint32_t first = add_name(&names, "a.test"), second = add_name(&names, "b.test");
    names_free(&names);
    autoclose int file = openat(scratch.fd, "names", O_WRONLY | O_APPEND);
    assert_int_equal(write_all(file, BYTES("never-finished.te")), 0);

    for (int restart = 0; restart < 2; restart++) {
        names = (struct names){.directory = scratch.fd, .file_name = "names"};
        assert_int_equal(names_load(&names, &err), 0);
        assert_int_equal(names_find(&names, "a.test")->address, first);
        assert_string_equal(names_at_address(&names, second)->text, "b.test");
        assert_int_equal(restart ? names_find(&names, "c.test")->address : add_name(&names, "c.test"),
                         second + 1);
        assert_null(names_at_address(&names, second + 2));
        assert_null(names_at_address(&names, first - 1));
        names_free(&names);
    }
}

static void test_certificates_pass_strict_checks_under_the_stored_authority(void **state)
{
    static struct authority first, later;
    assert_int_equal(authority_open(&first, &files, &err), 0);
    assert_int_equal(authority_open(&later, &files, &err), 0);
    static const char *const hosts[] = {
        "api.test", "192.0.2.1",
        "a-name.that-is-longer.than-the-sixty-four-characters.of-a-common-name.test"};
    for (size_t i = 0; i < COUNT_OF(hosts); i++) {
        struct host host = host_named(hosts[i]);
        SSL *session = authority_impersonate(&later, &host);
        X509_STORE *roots = X509_STORE_new();
        X509_STORE_CTX *check = X509_STORE_CTX_new();
        assert_true(session && X509_STORE_add_cert(roots, first.certificate) &&
                    X509_STORE_CTX_init(check, roots, SSL_get_certificate(session), NULL));
        X509_VERIFY_PARAM *wanted = X509_STORE_CTX_get0_param(check);
        X509_VERIFY_PARAM_set_time(wanted, time(NULL) - 24 * 3600);
        assert_true(X509_VERIFY_PARAM_set_flags(wanted, X509_V_FLAG_X509_STRICT) &&
                    X509_VERIFY_PARAM_set_purpose(wanted, X509_PURPOSE_SSL_SERVER) &&
                    (host.is_address ? X509_VERIFY_PARAM_set1_ip_asc(wanted, hosts[i])
                                     : X509_VERIFY_PARAM_set1_host(wanted, hosts[i], 0)));
        assert_row(X509_verify_cert(check) == 1,
                   X509_verify_cert_error_string(X509_STORE_CTX_get_error(check)));
        X509_STORE_CTX_free(check);
        X509_STORE_free(roots);
        SSL_free(session);
    }
    authority_close(&first);
    authority_close(&later);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_sealed_file_opens_only_whole_under_its_name_and_key),
        TEST(test_the_server_reaches_only_the_secrets_of_the_key_that_it_names),
        TEST(test_a_bad_value_loses_nothing),
        TEST(test_addresses_survive_a_restart_in_the_middle_of_a_write),
        TEST(test_certificates_pass_strict_checks_under_the_stored_authority),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
