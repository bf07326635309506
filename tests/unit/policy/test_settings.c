#include "policy/settings.h"

#include <netdb.h>

#include "base/text.h"
#include "support.h"

static void assert_address(const struct listen_address *address, const char *host, const char *port)
{
    char found_host[64];
    char found_port[8];
    assert_int_equal(getnameinfo((const struct sockaddr *)&address->socket_address, address->size, found_host,
                                 sizeof(found_host), found_port, sizeof(found_port),
                                 NI_NUMERICHOST | NI_NUMERICSERV),
                     0);
    assert_string_equal(found_host, host);
    assert_string_equal(found_port, port);
}

static void the_default_is_loopback(void **state)
{
    struct settings settings = settings_default();
    assert_address(&settings.listen, "127.0.0.1", "7411");
    assert_int_equal(settings.min_free_disk_bytes, GIB);
}

static void an_address_needs_a_host_and_a_port(void **state)
{
    static const char *const good[][3] = {
        {"0.0.0.0:65535", "0.0.0.0", "65535"},
        {"LocalHost:0", "127.0.0.1", "0"},
        {"[::1]:80", "::1", "80"},
    };
    static const char *const bad[] = {
        "",
        "7411",
        ":7411",
        "127.0.0.1",
        "127.0.0.1:",
        "127.0.0.1:65536",
        "127.1:80",
        "::1:80",
        "[::1]",
        "[:80",
        "[]:80",
        "[127.0.0.1]:80",
        "[localhost]:80",
        "example.com:80",
        "http://127.0.0.1:80",
    };
    struct listen_address address;
    struct error err;
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_succeeded(listen_address_parse(good[i][0], &address, &err), &err);
        assert_address(&address, good[i][1], good[i][2]);
    }
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_int_equal(listen_address_parse(bad[i], &address, &err), -EINVAL);
        assert_mentions(&err, "such as 127.0.0.1:7411");
    }
}

static void each_field_is_read(void **state)
{
    const char *text = "version: 1\nlisten: \"[::1]:9000\"\nmin_free_disk: 0\n";
    struct settings settings;
    struct error err;
    assert_succeeded(settings_parse("berm.yaml", text, strlen(text), &settings, &err), &err);
    assert_address(&settings.listen, "::1", "9000");
    assert_int_equal(settings.min_free_disk_bytes, 0);
}

static void the_upstream_and_tls_are_read(void **state)
{
    const char *text = "version: 1\ntls: {certificate: /A.pem, key: /A.key}\nupstream:\n"
                       "  dns: [10.0.0.2, 'fd00::2', '[::1]:5353']\n  ca_file: /Roots.pem\n"
                       "  proxy: HTTP://Proxy.test:3128/\n  proxy_secret: proxy\n  proxy_resolves: yes\n";
    struct settings settings;
    struct error err;
    assert_succeeded(settings_parse("berm.yaml", text, strlen(text), &settings, &err), &err);
    assert_string_equal(settings.tls.certificate, "/A.pem");
    assert_string_equal(settings.tls.key, "/A.key");
    const struct upstream_settings *upstream = &settings.upstream;
    assert_int_equal(upstream->dns_count, 3);
    assert_string_equal(upstream->dns[1].host.text, "fd00::2");
    assert_int_equal(upstream->dns[1].port, 53);
    assert_int_equal(upstream->dns[2].port, 5353);
    assert_string_equal(upstream->ca_file, "/Roots.pem");
    assert_string_equal(upstream->proxy.host.text, "proxy.test");
    assert_int_equal(upstream->proxy.port, 3128);
    assert_string_equal(upstream->proxy_secret, "proxy");
    assert_true(upstream->proxy_resolves);
}

static void mistakes_and_unenforced_fields_are_refused(void **state)
{
    static const char *const mistakes[][2] = {
        {"listen: 7411", "listen: \"7411\" lacks"},
        {"listen: [::1]:7411", "put the address in quotes"},
        {"min-free-disk: 1G", "did you mean min_free_disk?"},
        {"min_free_disk: 10", "lacks a unit"},
        {"tls: {certificate: /a.pem}", "the key is missing"},
        {"tls: {cert: /a.pem}", "did you mean certificate?"},
        {"upstream: {ca_file: roots.pem}", "not an absolute path"},
        {"upstream: {dns: [dns.test]}", "not an address"},
        {"upstream: {dns: []}", "no server"},
        {"upstream: {dns: ['::1', '::2', '::3', '::4', '::5']}", "more than 4"},
        {"upstream: {proxy: 'https://p.test:1'}", "such as http://"},
        {"upstream: {proxy: 'http://p.test'}", "with a port"},
        {"upstream: {proxy: 'http://u:p@p.test:1'}", "proxy: the URL holds a credential"},
        {"upstream: {proxy_resolves: true}", "without a proxy"},
        {"dns: [10.0.0.2]", "indented under `upstream:`"},
        {"prices: {}", "not enforced"},
        {"runtimes: {}", "not enforced"},
        {"mount_roots: []", "not enforced"},
        {"microvm: {}", "not enforced"},
        {"pools: []", "not enforced"},
    };
    for (size_t i = 0; i < COUNT_OF(mistakes); i++) {
        char text[128];
        format_string(text, sizeof(text), "version: 1\n%s\n", mistakes[i][0]);
        struct settings settings;
        struct error err;
        assert_int_equal(settings_parse("berm.yaml", text, strlen(text), &settings, &err), -EINVAL);
        assert_mentions(&err, "berm.yaml:2: ");
        assert_mentions(&err, mistakes[i][1]);
    }
}

static void a_quoted_address_is_not_blamed_for_a_later_slip(void **state)
{
    const char *text = "version: 1\nupstream:\n  dns: [\"[::1]:53\"]\n\tca_file: /a.pem\n";
    struct settings settings;
    struct error err;
    assert_int_equal(settings_parse("berm.yaml", text, strlen(text), &settings, &err), -EINVAL);
    assert_mentions(&err, "berm.yaml:4: a tab");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_default_is_loopback),
        cmocka_unit_test(an_address_needs_a_host_and_a_port),
        cmocka_unit_test(each_field_is_read),
        cmocka_unit_test(the_upstream_and_tls_are_read),
        cmocka_unit_test(mistakes_and_unenforced_fields_are_refused),
        cmocka_unit_test(a_quoted_address_is_not_blamed_for_a_later_slip),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
