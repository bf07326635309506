#include "guest/setup.h"

#include <sys/prctl.h>

#include "base/text.h"
#include "guest/file_call.h"
#include "guest/system_file.h"
#include "guest/trust.h"
#include "wire/network_layout.h"

#define RESOLVER_SETTINGS "nameserver " GATEWAY_ADDRESS_TEXT "\noptions timeout:2 attempts:2\n"

static struct {
    bool done;
    bool root_allowed;
    struct account default_account;
    char workdir[PATH_MAX];
    struct buffer variables;
    struct buffer unfinished; /* the certificates and the variables, until setup_finish() */
} sandbox;

bool root_allowed(void)
{
    return sandbox.root_allowed;
}

struct reader sandbox_variables(void)
{
    return (struct reader){.data = sandbox.variables.data, .size = sandbox.variables.length};
}

int request_account(const char *user, struct account *ret_account, struct error *err)
{
    if (!sandbox.done || sandbox.unfinished.length > 0)
        return refuse(err, -EINVAL, "the sandbox is not set up");

    const char *name = *user ? user : sandbox.default_account.name;
    int r = account_find(name, ret_account, err);
    if (r < 0 && !string_equal(name, sandbox.default_account.name))
        return r;
    /* A workload that deleted /etc/passwd has not locked its owner out. */
    if (r < 0)
        *ret_account = sandbox.default_account;

    if (ret_account->uid == 0 && !sandbox.root_allowed)
        return refuse(err, -AGENT_ROOT_FORBIDDEN, "user '%s' is root", name);
    return 0;
}

/* Drops empty and "." components. ".." stays, as only the kernel knows where it leads past a link. */
static void tidy_path(char *path)
{
    char *end = path;
    for (const char *next = path + strspn(path, "/"); *next; next += strspn(next, "/")) {
        size_t length = strcspn(next, "/");
        if (length != 1 || *next != '.') {
            *end++ = '/';
            memmove(end, next, length);
            end += length;
        }
        next += length;
    }
    if (end == path)
        *end++ = '/';
    *end = 0;
}

int request_path(const struct account *account, const char *path, char ret_path[PATH_MAX], struct error *err)
{
    if (!*path)
        path = sandbox.workdir;
    if (path[0] == '~' && (path[1] == '/' || !path[1]))
        path += 1 + strspn(path + 1, "/");
    if (!format_string(ret_path, PATH_MAX, "%s/%s", *path == '/' ? "" : account->home, path))
        return refuse(err, -ENAMETOOLONG, "the path is longer than %d bytes", PATH_MAX - 2);
    tidy_path(ret_path);
    return 0;
}

static int replace_file(const char *path, const char *text, struct error *err)
{
    return system_file_write(path, text, strlen(text), err);
}

static int name_host(const char *name, struct error *err)
{
    char hosts[256];
    if (!format_string(hosts, sizeof(hosts),
                       "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost\n127.0.1.1\t%s\n", name))
        return refuse(err, -EINVAL, "the host name is too long");
    if (sethostname(name, strlen(name)) < 0)
        return fail_errno(err, "set the host name");

    int r = replace_file("/etc/hosts", hosts, err);
    return r < 0 ? r : replace_file("/etc/hostname", strrchr(hosts, '\t') + 1, err);
}

static int prepare_workdir(const char *workdir, struct error *err)
{
    char path[PATH_MAX];
    int r = request_path(&sandbox.default_account, workdir, path, err);
    if (r == 0)
        r = act_as(&sandbox.default_account, true, err);
    if (r < 0)
        return r;
    r = make_directories(path, err);
    act_as_agent();
    copy_string(sandbox.workdir, sizeof(sandbox.workdir), path);
    return r;
}

int operation_setup(struct channel *channel, struct reader *arguments, struct error *err)
{
    const char *host_name = get_string(arguments);
    const char *user = get_string(arguments);
    const char *workdir = get_string(arguments);
    bool allow_root = get_u8(arguments);
    struct reader variables = get_list(arguments);
    const char *certificates = get_string(arguments);
    int r = check_arguments(arguments, err);
    if (r < 0)
        return r;
    if (sandbox.done)
        return refuse(err, -EEXIST, "the sandbox is set up already");

    if (!allow_root && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno(err, "give up new privileges");
    r = name_host(host_name, err);
    if (r == 0)
        r = replace_file("/etc/resolv.conf", RESOLVER_SETTINGS, err);
    if (r == 0)
        r = account_find(*user ? user : "root", &sandbox.default_account, err);
    if (r == 0 && *workdir)
        r = prepare_workdir(workdir, err);
    if (r < 0)
        return r;

    put_string(&sandbox.unfinished, certificates);
    put_bytes(&sandbox.unfinished, variables.data, variables.size);
    if (sandbox.unfinished.failed)
        return fail(err, -ENOMEM, "keep the sandbox's variables");
    sandbox.root_allowed = allow_root;
    sandbox.done = true;
    return CHANNEL_DONE;
}

int setup_finish(struct error *err)
{
    if (sandbox.unfinished.length == 0)
        return 0;
    autofree_buffer struct buffer unfinished = sandbox.unfinished;
    sandbox.unfinished = (struct buffer){0};
    struct reader rest = {.data = unfinished.data, .size = unfinished.length};
    int r = trust_install(get_string(&rest), &sandbox.variables, err);
    /* Later ones win, so the image and the caller can override those for trust. */
    struct reader variables = get_bytes(&rest);
    buffer_append(&sandbox.variables, variables.data, variables.size);
    return r == 0 && sandbox.variables.failed ? fail(err, -ENOMEM, "keep the sandbox's variables") : r;
}
