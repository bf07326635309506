#include <sha1.h>

#include "guest/java_keystore.h"
#include "guest/pem.h"

#include "../base/support.h"

#define BEGIN "-----BEGIN CERTIFICATE-----\n"
#define END "\n-----END CERTIFICATE-----\n"
#define TWO BEGIN "Zm9v\nYg==" END "a remark\n" BEGIN "+/+/YmE=" END

static void test_certificates_are_found_and_decoded(void **state)
{
    const char *cursor = TWO BEGIN "cut short";
    autofree_buffer struct buffer base64 = {0};
    autofree_buffer struct buffer der = {0};
    for (struct pem certificate; pem_next(&cursor, &certificate);) {
        pem_append_base64(certificate, &base64);
        pem_append_der(certificate, &der);
    }
    assert_string_equal(buffer_string(&base64), "Zm9vYg==+/+/YmE=");
    assert_string_equal(buffer_string(&der), "foob\xfb\xff\xbf"
                                             "ba");
}

static void test_lines_that_overlap_are_no_certificate(void **state)
{
    const char *cursor = "-----BEGIN CERTIFICATE-----" END;
    struct pem certificate;
    assert_false(pem_next(&cursor, &certificate));
}

static struct buffer empty_store(const char *password)
{
    struct buffer store = {0};
    buffer_append(&store, "\xfe\xed\xfe\xed\0\0\0\2\0\0\0\0", 12);
    SHA1_CTX hash;
    SHA1Init(&hash);
    for (; *password; password++)
        SHA1Update(&hash, (const uint8_t[]){0, (uint8_t)*password}, 2);
    SHA1Update(&hash, (const uint8_t *)"Mighty Aphrodite", 16);
    SHA1Update(&hash, store.data, store.length);
    uint8_t digest[SHA1_DIGEST_LENGTH];
    SHA1Final(digest, &hash);
    buffer_append(&store, digest, sizeof(digest));
    return store;
}

static void test_an_extended_store_is_sound(void **state)
{
    autofree_buffer struct buffer store = empty_store("changeit");
    assert_true(java_keystore_add(&store, TWO));
    assert_true(java_keystore_add(&store, TWO));
    assert_memory_equal(store.data + 8, "\0\0\0\4", 4);
}

static void test_other_stores_are_left_alone(void **state)
{
    autofree_buffer struct buffer locked = empty_store("another");
    assert_false(java_keystore_add(&locked, TWO));
    for (size_t length = 0; length < 32; length++) {
        autofree_buffer struct buffer cut = empty_store("changeit");
        buffer_truncate(&cut, length);
        assert_false(java_keystore_add(&cut, TWO));
        assert_int_equal(cut.length, length);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_certificates_are_found_and_decoded),
        cmocka_unit_test(test_lines_that_overlap_are_no_certificate),
        cmocka_unit_test(test_an_extended_store_is_sound),
        cmocka_unit_test(test_other_stores_are_left_alone),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
