/* All this is on the path of every start. In the base image, one certificate costs two files. */
#include "guest/trust.h"

#include <fcntl.h>

#include "base/file.h"
#include "base/text.h"
#include "guest/java_keystore.h"
#include "guest/pem.h"
#include "guest/system_file.h"
#include "wire/message.h"

#define BUNDLE "/etc/ssl/certs/ca-certificates.crt"
#define LOCAL_ROOTS "/usr/local/share/ca-certificates"
#define ALL_ADDED "/etc/ssl/berm.pem"
#define JAVA_KEYSTORE "/etc/ssl/certs/java/cacerts"

/* Where Debian and Alpine, Red Hat, SUSE and others keep their roots. */
static const char *const IMAGE_BUNDLES[] = {BUNDLE, "/etc/pki/tls/certs/ca-bundle.crt",
                                            "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"};

/* For tools that bring their own roots. The base image's sudoers lists all of these too. */
static const char *const BUNDLE_VARIABLES[] = {"SSL_CERT_FILE",     "REQUESTS_CA_BUNDLE",
                                               "CURL_CA_BUNDLE",    "AWS_CA_BUNDLE",
                                               "HTTPLIB2_CA_CERTS", "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"};
/* These add to the tool's roots. Given the bundle, every start of Node would parse all of it. */
static const char *const ADDITION_VARIABLES[] = {"NODE_EXTRA_CA_CERTS", "DENO_CERT"};

static const struct {
    const char *sign;
    const char *policy;
} BROWSERS[] = {
    {"/usr/lib/chromium", "/etc/chromium/policies/managed/berm.json"},
    {"/opt/google/chrome", "/etc/opt/chrome/policies/managed/berm.json"},
};

static int extend_bundle(const char *certificates, struct error *err)
{
    autofree_buffer struct buffer bundle = {0};
    int r = -ENOENT;
    for (size_t i = 0; r == -ENOENT && i < COUNT_OF(IMAGE_BUNDLES); i++)
        r = system_file_read(IMAGE_BUNDLES[i], &bundle);
    if (r < 0 && r != -ENOENT)
        return fail(err, r, "read the image's root certificates");
    buffer_printf(&bundle, "\n%s", certificates);
    return bundle.failed ? fail(err, -ENOMEM, "extend " BUNDLE)
                         : system_file_write(BUNDLE, bundle.data, bundle.length, err);
}

/* update-ca-certificates rebuilds the bundle from the file, and Java's package builds its keystore from the
 * link. Each takes one certificate to a file. An image may have both names already, as links that lead to a
 * folder which is cheaper to write in. */
static int add_local_root(unsigned number, struct pem certificate, struct error *err)
{
    char path[sizeof(LOCAL_ROOTS) + 32];
    char link[sizeof(path)];
    format_string(path, sizeof(path), LOCAL_ROOTS "/berm-%u.crt", number);
    format_string(link, sizeof(link), "/etc/ssl/certs/berm-%u.pem", number);
    autoclose int file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_NONBLOCK | O_CLOEXEC, 0644);
    if (file < 0 && (file = system_file_create(path, err)) < 0)
        return file;
    int r = write_all(file, certificate.text, certificate.length);
    if (r < 0)
        return fail(err, r, "write %s", path);
    return symlink(path, link) < 0 && errno != EEXIST ? fail_errno(err, "create %s", link) : 0;
}

static int tell_java(const char *certificates, struct error *err)
{
    autofree_buffer struct buffer store = {0};
    int r = system_file_read(JAVA_KEYSTORE, &store);
    if (r < 0)
        return r == -ENOENT ? 0 : fail(err, r, "read " JAVA_KEYSTORE);
    if (!java_keystore_add(&store, certificates))
        return 0;
    return store.failed ? fail(err, -ENOMEM, "extend " JAVA_KEYSTORE)
                        : system_file_write(JAVA_KEYSTORE, store.data, store.length, err);
}

static int tell_browser(const char *path, const char *certificates, struct error *err)
{
    autofree_buffer struct buffer policy = {0};
    buffer_append_string(&policy, "{\"CACertificates\": [");
    const char *opening = "\"";
    for (struct pem certificate; pem_next(&certificates, &certificate); opening = ", \"") {
        buffer_append_string(&policy, opening);
        pem_append_base64(certificate, &policy);
        buffer_append_string(&policy, "\"");
    }
    buffer_append_string(&policy, "]}\n");
    return policy.failed ? fail(err, -ENOMEM, "compose %s", path)
                         : system_file_write(path, policy.data, policy.length, err);
}

static void add_variables(struct buffer *variables, const char *const *names, size_t count, const char *path)
{
    for (size_t i = 0; i < count; i++) {
        char variable[128];
        format_string(variable, sizeof(variable), "%s=%s", names[i], path);
        put_string(variables, variable);
    }
}

int trust_install(const char *certificates, struct buffer *variables, struct error *err)
{
    if (!*certificates)
        return 0;
    int r = extend_bundle(certificates, err);
    unsigned count = 0;
    const char *cursor = certificates;
    for (struct pem certificate; r == 0 && pem_next(&cursor, &certificate);)
        r = add_local_root(++count, certificate, err);
    if (r == 0 && count != 1)
        r = system_file_write(ALL_ADDED, certificates, strlen(certificates), err);
    if (r == 0)
        r = tell_java(certificates, err);
    for (size_t i = 0; r == 0 && i < COUNT_OF(BROWSERS); i++)
        if (access(BROWSERS[i].sign, F_OK) == 0)
            r = tell_browser(BROWSERS[i].policy, certificates, err);
    if (r < 0)
        return r;

    add_variables(variables, BUNDLE_VARIABLES, COUNT_OF(BUNDLE_VARIABLES), BUNDLE);
    add_variables(variables, ADDITION_VARIABLES, COUNT_OF(ADDITION_VARIABLES),
                  count == 1 ? LOCAL_ROOTS "/berm-1.crt" : ALL_ADDED);
    return 0;
}
