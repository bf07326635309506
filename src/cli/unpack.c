#include "cli/unpack.h"

#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/random.h"
#include "base/text.h"
#include "cli/print.h"

#define TEMPORARY_PREFIX ".berm-"

enum {
    TEMPORARY_RANDOM_LENGTH = 12
};

/* Newest first, so that a directory is closed only after those within it. */
struct made_directory {
    struct made_directory *next;
    mode_t mode;
    time_t mtime;
    char path[];
};

static int open_directory_beneath(int root, const char *path, int flags)
{
    struct open_how how = {.flags = (unsigned)(flags | O_DIRECTORY | O_CLOEXEC),
                           .resolve = RESOLVE_BENEATH | RESOLVE_NO_SYMLINKS};
    long fd = syscall(SYS_openat2, root, path, &how, sizeof(how));
    return fd < 0 ? negative_errno() : (int)fd;
}

static int set_attributes(int fd, mode_t mode, time_t mtime)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = mtime}};
    return fchmod(fd, mode) < 0 || futimens(fd, times) < 0 ? negative_errno() : 0;
}

/* A directory that exists keeps its mode: the sandbox may not open up what the user has closed. */
static int make_directory(struct unpack *unpack, int parent, const char *name, const char *path,
                          const struct entry *entry)
{
    if (mkdirat(parent, name, S_IRWXU) < 0) {
        if (errno != EEXIST)
            return negative_errno();
        autoclose int existing = open_directory_beneath(parent, name, O_PATH);
        return existing < 0 ? -EEXIST : 0;
    }
    struct made_directory *made = malloc(sizeof(*made) + strlen(path) + 1);
    if (!made)
        return -ENOMEM;
    made->next = unpack->directories;
    made->mode = entry->mode;
    made->mtime = entry->mtime;
    memcpy(made->path, path, strlen(path) + 1);
    unpack->directories = made;
    return 0;
}

static int make_file(struct unpack *unpack, int parent, const char *name, const struct entry *entry,
                     struct error *err)
{
    autoclose int fd = openat(parent, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return fail_errno(err, "create the file");
    int r = unpack->fetch(unpack->context, entry->path, fd, err);
    if (r < 0)
        return r;
    r = set_attributes(fd, entry->mode, entry->mtime);
    if (r >= 0 && close(move_fd(&fd)) < 0)
        r = negative_errno();
    return r < 0 ? fail(err, r, "finish the file") : 0;
}

static int make_link(int parent, const char *name, const struct entry *entry, struct error *err)
{
    const struct timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = entry->mtime}};
    if (symlinkat(entry->target, parent, name) < 0 || utimensat(parent, name, times, AT_SYMLINK_NOFOLLOW) < 0)
        return fail_errno(err, "create the link");
    return 0;
}

/* A rename replaces a link rather than following it, and never exposes half a file. */
static int make_and_rename(struct unpack *unpack, int parent, const char *name, const struct entry *entry,
                           struct error *err)
{
    char temporary[sizeof(TEMPORARY_PREFIX) + TEMPORARY_RANDOM_LENGTH] = TEMPORARY_PREFIX;
    random_string(temporary + strlen(TEMPORARY_PREFIX), TEMPORARY_RANDOM_LENGTH, ID_ALPHABET);
    int r = entry->type == ENTRY_FILE ? make_file(unpack, parent, temporary, entry, err)
                                      : make_link(parent, temporary, entry, err);
    if (r >= 0 && renameat(parent, temporary, parent, name) < 0)
        r = fail_errno(err, "put it in place");
    if (r < 0)
        (void)unlinkat(parent, temporary, 0);
    return r;
}

int unpack_entry(struct unpack *unpack, const char *path, const struct entry *entry, struct error *err)
{
    if (entry->type == ENTRY_OTHER) {
        complain("skipped %s: it is not a file, directory or link", path);
        return 0;
    }
    const char *slash = strrchr(path, '/');
    const char *name = slash ? slash + 1 : path;
    autofree char *parent_path = slash ? strndup(path, (size_t)(name - path)) : strdup(".");
    autoclose int parent = parent_path ? open_directory_beneath(unpack->root, parent_path, O_PATH) : -ENOMEM;
    if (parent == -ELOOP)
        return refuse(err, parent, "copy %s: its path leads through a link", path);
    if (parent < 0)
        return fail(err, parent, "copy %s", path);

    if (entry->type == ENTRY_DIRECTORY) {
        int r = make_directory(unpack, parent, name, path, entry);
        return r < 0 ? fail(err, r, "make the directory %s", path) : 0;
    }
    int r = make_and_rename(unpack, parent, name, entry, err);
    return r < 0 ? fail_within(err, r, "copy %s", path) : 0;
}

int unpack_finish(struct unpack *unpack, struct error *err)
{
    int result = 0;
    while (unpack->directories) {
        autofree struct made_directory *made = unpack->directories;
        unpack->directories = made->next;
        autoclose int fd = open_directory_beneath(unpack->root, made->path, O_RDONLY);
        int r = fd < 0 ? fd : set_attributes(fd, made->mode, made->mtime);
        if (r < 0)
            result = fail(err, r, "set the mode and time of %s", made->path);
    }
    return result;
}
