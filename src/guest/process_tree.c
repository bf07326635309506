#include "guest/process_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>

#include "base/buffer.h"
#include "base/text.h"

struct process {
    pid_t pid;
    pid_t parent;
    pid_t group;
};

bool parse_process_stat(const char *line, pid_t *ret_parent, pid_t *ret_group)
{
    /* The process chooses its name, which may hold spaces and brackets; nothing after it can. */
    const char *rest = strrchr(line, ')');
    if (!rest || strlen(rest) < sizeof(") S"))
        return false;
    char *end;
    long parent = strtol(rest + strlen(") S"), &end, 10);
    long group = strtol(end, &end, 10);
    if (*end != ' ' || parent < 0 || parent > INT_MAX || group < 0 || group > INT_MAX)
        return false;
    *ret_parent = (pid_t)parent;
    *ret_group = (pid_t)group;
    return true;
}

static void list_processes(struct buffer *processes)
{
    DIR *proc = opendir("/proc");
    if (!proc)
        return;
    for (const struct dirent *entry; (entry = readdir(proc));) {
        uint64_t pid;
        char path[64];
        if (parse_unsigned(entry->d_name, INT_MAX, &pid) < 0 ||
            !format_string(path, sizeof(path), "%d/stat", (int)pid))
            continue;
        char line[256] = "";
        struct process process = {.pid = (pid_t)pid};
        autoclose int fd = openat(dirfd(proc), path, O_RDONLY | O_CLOEXEC);
        if (fd >= 0 && read(fd, line, sizeof(line) - 1) > 0 &&
            parse_process_stat(line, &process.parent, &process.group))
            buffer_append(processes, &process, sizeof(process));
    }
    (void)closedir(proc);
}

void kill_descendants(void)
{
    autofree_buffer struct buffer listing = {0};
    list_processes(&listing);
    struct process *processes = (struct process *)listing.data;
    size_t count = listing.length / sizeof(*processes);

    /* Breadth first: those found gather at the front, and serve as the queue. */
    pid_t own_group = getpgrp();
    pid_t parent = getpid();
    for (size_t found = 0, visited = 0;; parent = processes[visited++].pid) {
        for (size_t i = found; i < count; i++) {
            struct process process = processes[i];
            if (process.parent != parent)
                continue;
            /* A signal to a group also reaches the children that it is forking right now, which is what
             * stops a fork bomb. Groups do not span sessions, and each command has its own. */
            if (process.group > 1 && process.group != own_group)
                (void)kill(-process.group, SIGKILL);
            (void)kill(process.pid, SIGKILL);
            processes[i] = processes[found];
            processes[found++] = process;
        }
        if (visited == found)
            return;
    }
}
