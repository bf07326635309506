#include "policy/host.h"

#include "rules.h"

static struct host_pattern pattern_of(const char *text)
{
    struct host_pattern pattern;
    struct error err;
    assert_succeeded(host_pattern_parse(text, &pattern, &err), &err);
    return pattern;
}

static struct address_range range_of(const char *text)
{
    struct address_range range;
    struct error err;
    assert_succeeded(address_range_parse(text, &range, &err), &err);
    return range;
}

static void a_host_has_one_spelling(void **state)
{
    static const char *const spellings[][2] = {
        {"A.Shop.Test.", "a.shop.test"}, {"_srv.x-1.test", "_srv.x-1.test"},
        {"1.2.3.test", "1.2.3.test"},    {"0xg", "0xg"},
        {"::FFFF:a00:1", "10.0.0.1"},    {"FD00:0::01", "fd00::1"},
    };
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        assert_string_equal(host_of(spellings[i][0]).text, spellings[i][1]);
    assert_true(host_of("10.0.0.1").is_address);
    assert_false(host_of("10.0.0.1.test").is_address);
}

static void what_a_resolver_could_read_otherwise_is_no_host(void **state)
{
    static const char *const texts[] = {
        "",           ".",          "a..test",  ".a.test",    "a.test..",   "a b.test",       "a.test/",
        "a@b.test",   "a.test:80",  "a%2etest", "a\\.test",   "*.test",     "b\xc3\xbc.test", "127.1",
        "2130706433", "0x7f000001", "0X7F.0X1", "0177.0.0.1", "127.0.0.1.", "a.0x",           "[::1]",
        "fe80::1%lo",
    };
    struct host host;
    for (size_t i = 0; i < COUNT_OF(texts); i++)
        if (host_parse(texts[i], strlen(texts[i]), &host) >= 0)
            fail_msg("accepted: %s", texts[i]);

    for (int control = 0; control <= 0x7f; control = control == ' ' ? 0x7f : control + 1) {
        char name[] = "a.test?.shop.test";
        *strchr(name, '?') = (char)control;
        assert_int_equal(host_parse(name, sizeof(name) - 1, &host), -EINVAL);
    }
}

static void names_and_labels_are_bounded(void **state)
{
    char name[HOST_SIZE + 1];
    struct host host;
    memset(name, 'a', sizeof(name));
    assert_int_equal(host_parse(name, 63, &host), 0);
    assert_int_equal(host_parse(name, 64, &host), -EINVAL);
    name[63] = name[127] = name[191] = '.';
    assert_int_equal(host_parse(name, 253, &host), 0);
    assert_int_equal(host_parse(name, 254, &host), -EINVAL);
    name[253] = '.';
    assert_int_equal(host_parse(name, 254, &host), 0);
}

static void an_authority_is_a_host_and_perhaps_a_port(void **state)
{
    assert_int_equal(destination_of("a.test").port, 0);
    assert_int_equal(destination_of("A.test.:65535").port, 65535);
    assert_string_equal(destination_of("[::1]:80").host.text, "::1");
    static const char *const bad[] = {
        "",    ":80",  "a.test:", "a.test:0", "a.test:65536", "a.test:+80", "a.test:80:80",
        "::1", "[::1", "[::1]80", "[a.test]", "[10.0.0.1]",   "[]",         "u:p@a.test",
    };
    struct destination destination;
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (authority_parse(bad[i], &destination.host, &destination.port) >= 0)
            fail_msg("accepted: %s", bad[i]);
}

static void a_pattern_covers_only_what_it_wholly_matches(void **state)
{
    static const struct {
        const char *outer, *inner;
        bool covers;
    } cases[] = {
        {"a.test", "A.test.", true},
        {"*.a.test", "b.a.test", true},
        {"*.a.test", "*.b.a.test", true},
        {"*.a.test", "*.a.test", true},
        {"*", "*.test", true},
        {"*", "*", true},
        {"*.a.test", "a.test", false},
        {"*.a.test", "*.ba.test", false},
        {"*.a.test", "*.test", false},
        {"a.test", "*.a.test", false},
        {"*.test", "*", false},
        {"*", "db", false},
        {"*", "*.internal", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct host_pattern outer = pattern_of(cases[i].outer);
        struct host_pattern inner = pattern_of(cases[i].inner);
        if (host_pattern_covers(&outer, &inner) != cases[i].covers)
            fail_msg("%s over %s", outer.text, inner.text);
    }
}

static void assert_public(const char *text, bool expected)
{
    struct address address = address_of(text);
    if (address_is_public(&address) != expected)
        fail_msg("%s should %sbe public", text, expected ? "" : "not ");
}

static void assert_ipv4_public_in_every_form(const char *text, bool expected)
{
    static const char *const prefixes[] = {"", "::ffff:", "64:ff9b::", "2a00::5efe:", "2a00::200:5efe:"};
    char form[64];
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        format_string(form, sizeof(form), "%s%s", prefixes[i], text);
        assert_public(form, expected);
    }
    struct address address = address_of(text);
    const uint8_t *ipv4 = address.bytes + 12;
    format_string(form, sizeof(form), "2002:%02x%02x:%02x%02x::1", ipv4[0], ipv4[1], ipv4[2], ipv4[3]);
    assert_public(form, expected);
}

static void special_ipv4_ranges_are_not_public_and_their_neighbours_are(void **state)
{
    /* The address before, the first, the last, and the address after. */
    static const char *const edges[][4] = {
        {NULL, "0.0.0.0", "0.255.255.255", "1.0.0.0"},
        {"9.255.255.255", "10.0.0.0", "10.255.255.255", "11.0.0.0"},
        {"100.63.255.255", "100.64.0.0", "100.127.255.255", "100.128.0.0"},
        {"126.255.255.255", "127.0.0.0", "127.255.255.255", "128.0.0.0"},
        {"168.63.129.15", "168.63.129.16", "168.63.129.16", "168.63.129.17"},
        {"169.253.255.255", "169.254.0.0", "169.254.255.255", "169.255.0.0"},
        {"172.15.255.255", "172.16.0.0", "172.31.255.255", "172.32.0.0"},
        {"191.255.255.255", "192.0.0.0", "192.0.0.255", "192.0.1.0"},
        {"192.0.1.255", "192.0.2.0", "192.0.2.255", "192.0.3.0"},
        {"192.88.98.255", "192.88.99.0", "192.88.99.255", "192.88.100.0"},
        {"192.167.255.255", "192.168.0.0", "192.168.255.255", "192.169.0.0"},
        {"198.17.255.255", "198.18.0.0", "198.19.255.255", "198.20.0.0"},
        {"198.51.99.255", "198.51.100.0", "198.51.100.255", "198.51.101.0"},
        {"203.0.112.255", "203.0.113.0", "203.0.113.255", "203.0.114.0"},
        {"223.255.255.255", "224.0.0.0", "255.255.255.255", NULL},
    };
    for (size_t i = 0; i < COUNT_OF(edges); i++)
        for (size_t j = 0; j < 4; j++)
            if (edges[i][j])
                assert_ipv4_public_in_every_form(edges[i][j], j == 0 || j == 3);
}

static void only_global_unicast_ipv6_is_public(void **state)
{
    static const char *const special[] = {
        "::",
        "::1",
        "::11.0.0.1",
        "::ffff:0:11.0.0.1",
        "64:ff9b:1::11.0.0.1",
        "100::1",
        "1fff:ffff::",
        "2001::",
        "2001:0:b00:1::80ff:fffe",
        "2001:1ff:ffff::",
        "2001:db8::1",
        "3fff::",
        "3fff:fff::",
        "4000::",
        "5f00::1",
        "fc00::",
        "fd00:ec2::254",
        "fe80::1",
        "fec0::1",
        "ff02::1",
    };
    static const char *const global[] = {"2000::", "2001:200::", "2001:db9::", "2a00::1", "3fff:1000::"};
    for (size_t i = 0; i < COUNT_OF(special); i++)
        assert_public(special[i], false);
    for (size_t i = 0; i < COUNT_OF(global); i++)
        assert_public(global[i], true);
}

static void a_range_holds_only_its_own_family(void **state)
{
    static const struct {
        const char *range, *address;
        bool contains;
    } cases[] = {
        {"10.2.0.0/15", "10.3.255.255", true},
        {"10.2.0.0/15", "10.4.0.0", false},
        {"10.2.0.7", "::ffff:10.2.0.7", true},
        {"10.2.0.7", "10.2.0.6", false},
        {"0.0.0.0/0", "255.255.255.255", true},
        {"0.0.0.0/0", "::1", false},
        {"::/0", "fd00::1", true},
        {"::/0", "10.0.0.1", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address_range range = range_of(cases[i].range);
        struct address address = address_of(cases[i].address);
        assert_int_equal(address_range_contains(&range, &address), cases[i].contains);
        assert_string_equal(address_range_format(&range).text, cases[i].range);
    }
}

static void an_address_survives_a_socket(void **state)
{
    static const char *const texts[] = {"10.1.2.3", "fd00::1"};
    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        struct address address = address_of(texts[i]);
        struct sockaddr_storage name;
        address_to_socket(&address, 443, &name);
        assert_int_equal(name.ss_family, i == 0 ? AF_INET : AF_INET6);
        address = address_of_socket((struct sockaddr *)&name);
        assert_string_equal(address_format(&address).text, texts[i]);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_host_has_one_spelling),
        cmocka_unit_test(what_a_resolver_could_read_otherwise_is_no_host),
        cmocka_unit_test(names_and_labels_are_bounded),
        cmocka_unit_test(an_authority_is_a_host_and_perhaps_a_port),
        cmocka_unit_test(a_pattern_covers_only_what_it_wholly_matches),
        cmocka_unit_test(special_ipv4_ranges_are_not_public_and_their_neighbours_are),
        cmocka_unit_test(only_global_unicast_ipv6_is_public),
        cmocka_unit_test(a_range_holds_only_its_own_family),
        cmocka_unit_test(an_address_survives_a_socket),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
