#include "guest/account.h"

#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "wire/agent_protocol.h"

enum {
    TABLE_SIZE_MAX = 1024 * 1024,
    ID_MAX = 65535,
};

struct table {
    struct buffer text;
    FILE *lines; /* NULL if the file is missing, empty or too large */
};

static void open_table(struct table *table, const char *path)
{
    if (read_file_at(AT_FDCWD, path, TABLE_SIZE_MAX, &table->text) == 0 && table->text.length > 0)
        table->lines = fmemopen(table->text.data, table->text.length, "r");
}

static void close_table(struct table *table)
{
    if (table->lines)
        (void)fclose(table->lines);
    buffer_free(&table->text);
}

#define autoclose_table __attribute__((cleanup(close_table)))

/* By name, or by id if `name` is NULL. The result lasts until the next call. */
static const struct passwd *find_user(const char *name, uid_t uid)
{
    autoclose_table struct table users = {0};
    open_table(&users, "/etc/passwd");
    for (const struct passwd *user; users.lines && (user = fgetpwent(users.lines));)
        if (name ? string_equal(user->pw_name, name) : user->pw_uid == uid)
            return user;
    return NULL;
}

static void add_groups(struct account *account)
{
    account->groups[account->group_count++] = account->gid;
    autoclose_table struct table groups = {0};
    open_table(&groups, "/etc/group");
    for (const struct group *group; groups.lines && (group = fgetgrent(groups.lines));)
        for (char **member = group->gr_mem; member && *member; member++)
            if (string_equal(*member, account->name) && group->gr_gid != account->gid &&
                account->group_count < ACCOUNT_GROUPS_MAX)
                account->groups[account->group_count++] = group->gr_gid;
}

int account_find(const char *user, struct account *ret_account, struct error *err)
{
    uint64_t number = 0;
    bool numeric = parse_unsigned(user, ID_MAX, &number) == 0;
    const struct passwd *line = find_user(numeric ? NULL : user, (uid_t)number);
    if (!line && !numeric && !string_equal(user, "root"))
        return refuse(err, -AGENT_UNKNOWN_USER, "invalid username: the sandbox has no user '%s'", user);

    struct account account = {.uid = line ? line->pw_uid : (uid_t)number,
                              .gid = line ? line->pw_gid : (gid_t)number};
    const char *home = line && line->pw_dir && line->pw_dir[0] == '/' ? line->pw_dir : "/";
    /* An id of -1 would mean "leave as it is" to the kernel, and so stay root. */
    if (!copy_string(account.name, sizeof(account.name), line ? line->pw_name : user) ||
        !copy_string(account.home, sizeof(account.home), home) || account.uid > ID_MAX ||
        account.gid > ID_MAX)
        return refuse(err, -AGENT_UNKNOWN_USER,
                      "invalid username: the line for '%s' in /etc/passwd is unusable", user);
    add_groups(&account);
    *ret_account = account;
    return 0;
}

void owner_names_find(struct owner_names *names, uid_t uid, gid_t gid)
{
    if (!names->user[0] || names->uid != uid) {
        names->uid = uid;
        const struct passwd *user = find_user(NULL, uid);
        if (!user || !copy_string(names->user, sizeof(names->user), user->pw_name))
            format_string(names->user, sizeof(names->user), "%u", uid);
    }
    if (!names->group[0] || names->gid != gid) {
        names->gid = gid;
        autoclose_table struct table groups = {0};
        open_table(&groups, "/etc/group");
        const struct group *group = NULL;
        while (groups.lines && (group = fgetgrent(groups.lines)) && group->gr_gid != gid)
            continue;
        if (!group || !copy_string(names->group, sizeof(names->group), group->gr_name))
            format_string(names->group, sizeof(names->group), "%u", gid);
    }
}

int raise_capabilities(void)
{
    struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
    if (syscall(SYS_capget, &header, sets) < 0)
        return negative_errno();
    for (size_t i = 0; i < COUNT_OF(sets); i++)
        sets[i].effective = sets[i].permitted;
    return syscall(SYS_capset, &header, sets) < 0 ? negative_errno() : 0;
}

/* These calls report no errors, so each is asked again for the value now in force. */
static bool set_file_ids(uid_t uid, gid_t gid)
{
    (void)setfsgid(gid);
    (void)setfsuid(uid);
    return (gid_t)setfsgid((gid_t)-1) == gid && (uid_t)setfsuid((uid_t)-1) == uid;
}

int act_as(const struct account *account, bool privileged, struct error *err)
{
    if (setgroups(account->group_count, account->groups) == 0 && set_file_ids(account->uid, account->gid) &&
        (!privileged || raise_capabilities() == 0))
        return 0;
    act_as_agent();
    return fail(err, -EPERM, "act as user '%s'", account->name);
}

void act_as_agent(void)
{
    if (!set_file_ids(0, 0) || setgroups(0, NULL) < 0)
        abort();
}
