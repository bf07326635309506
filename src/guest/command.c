#include "guest/command.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/file.h"
#include "guest/reaper.h"
#include "guest/setup.h"

enum {
    /* How long the end waits for pipes that a background child keeps open. */
    DRAIN_GRACE_MS = 100,
    /* How long a reader may hold output back without progress: alone, and while another one waits. */
    STALL_MS = 10000,
    SHARED_STALL_MS = 500,

    /* Ended commands are remembered, within these bounds, for those who attach late. */
    ENDED_KEPT = 16,
    RECENTLY_ENDED_KEPT = 128,
    RECENT_MS = 30000,

    /* A terminal holds more than it reports. */
    TERMINAL_DRAIN_SIZE = 128 * 1024,
};

static TAILQ_HEAD(command_list, command) commands = TAILQ_HEAD_INITIALIZER(commands); /* newest first */

static void free_command(struct command *command)
{
    close_fd(&command->reports.fd);
    close_fd(&command->input);
    close_fd(&command->sources[0].pipe.fd);
    close_fd(&command->sources[1].pipe.fd);
    output_log_free(command->log);
    buffer_free(&command->description);
    free(command);
}

static int open_terminal(struct command *command, struct spawn_plan *plan, struct winsize size,
                         struct error *err)
{
    command->input = posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC | O_NONBLOCK);
    char name[64];
    if (command->input < 0 || unlockpt(command->input) < 0 ||
        ptsname_r(command->input, name, sizeof(name)) != 0)
        return fail_errno(err, "open a terminal");
    for (int i = 0; i < 3; i++)
        if ((plan->stdio[i] = open(name, O_RDWR | O_NOCTTY | O_CLOEXEC)) < 0)
            return fail_errno(err, "open %s", name);
    command->sources[0].stream = ITEM_TERMINAL;
    command->sources[0].pipe.fd = fcntl(command->input, F_DUPFD_CLOEXEC, 0);
    if (command->sources[0].pipe.fd < 0 || ioctl(command->input, TIOCSWINSZ, &size) < 0 ||
        fchown(plan->stdio[0], plan->account.uid, (gid_t)-1) < 0)
        return fail_errno(err, "set up %s", name);
    return 0;
}

/* The pipe belongs to the user, who could not open /dev/stdout otherwise. */
static int open_pipe(const struct account *account, int *ret_read, int *ret_write)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return negative_errno();
    *ret_read = ends[0];
    *ret_write = ends[1];
    return fchown(ends[0], account->uid, account->gid) < 0 ? negative_errno() : 0;
}

static int open_pipes(struct command *command, struct spawn_plan *plan, bool with_stdin, struct error *err)
{
    int r = 0;
    if (!with_stdin)
        r = (plan->stdio[0] = open("/dev/null", O_RDONLY | O_CLOEXEC)) < 0 ? negative_errno() : 0;
    else if ((r = open_pipe(&plan->account, &plan->stdio[0], &command->input)) == 0)
        r = set_nonblocking(command->input);

    for (int i = 0; i < 2 && r == 0; i++) {
        struct output_source *source = &command->sources[i];
        source->stream = i == 0 ? ITEM_STDOUT : ITEM_STDERR;
        if ((r = open_pipe(&plan->account, &source->pipe.fd, &plan->stdio[i + 1])) == 0)
            r = set_nonblocking(source->pipe.fd);
    }
    return r < 0 ? fail(err, r, "open the command's pipes") : 0;
}

static int launch(struct command *command, struct spawn_plan *plan, uint32_t flags, struct winsize size,
                  struct error *err)
{
    command->terminal = plan->terminal = flags & COMMAND_TERMINAL;
    int r = plan->terminal ? open_terminal(command, plan, size, err)
                           : open_pipes(command, plan, flags & COMMAND_STDIN, err);
    if (r == 0)
        r = reaper_start(plan, &command->reaper, &command->reports.fd, err);
    for (int i = 0; i < 3; i++)
        close_fd(&plan->stdio[i]);
    if (r == 0 && !(command->log = output_log_new())) {
        reaper_kill_tree(command->reaper);
        r = fail(err, -ENOMEM, "store the command's output");
    }
    return r;
}

static size_t count_running(void)
{
    size_t count = 0;
    const struct command *command;
    TAILQ_FOREACH (command, &commands, link)
        count += command->state <= COMMAND_RUNNING;
    return count;
}

int command_start(struct reader *arguments, struct command **ret_command, uint32_t *ret_flags,
                  struct error *err)
{
    struct spawn_plan plan = {.stdio = {-1, -1, -1}};
    struct winsize size = {0};
    const char *user = get_string(arguments);
    uint32_t flags = get_u32(arguments);
    size.ws_col = (unsigned short)get_u32(arguments);
    size.ws_row = (unsigned short)get_u32(arguments);
    uint64_t timeout_ms = get_u64(arguments);
    struct reader description = *arguments;
    (void)get_string(arguments);
    const char *cwd = get_string(arguments);
    plan.argv = get_list(arguments);
    plan.variables = get_list(arguments);
    arguments->failed |= plan.argv.size == 0 || timeout_ms > INT64_MAX / 2;

    int r = check_arguments(arguments, err);
    if (r == 0)
        r = request_account(user, &plan.account, err);
    if (r == 0)
        r = request_path(&plan.account, cwd, plan.cwd, err);
    if (r < 0)
        return r;
    if (count_running() >= COMMANDS_MAX)
        return refuse(err, -EAGAIN, "the sandbox already runs %d commands, which is the limit", COMMANDS_MAX);

    struct command *command = calloc(1, sizeof(*command));
    if (!command)
        return fail(err, -ENOMEM, "start a command");
    command->reports.fd = command->input = command->sources[0].pipe.fd = command->sources[1].pipe.fd = -1;
    command->timer = timeout_ms ? clock_boot_ms() + (int64_t)timeout_ms : 0;
    buffer_append(&command->description, description.data, description.size - arguments->size);
    r = command->description.failed ? fail(err, -ENOMEM, "start a command")
                                    : launch(command, &plan, flags, size, err);
    if (r < 0) {
        free_command(command);
        return r;
    }
    TAILQ_INSERT_HEAD(&commands, command, link);
    *ret_command = command;
    *ret_flags = flags;
    return 0;
}

static bool has_tag(const struct command *command, const char *tag)
{
    struct reader description = {.data = command->description.data, .size = command->description.length};
    return *tag && string_equal(get_string(&description), tag);
}

int command_select(struct reader *arguments, struct command **ret_command, struct error *err)
{
    uint32_t pid = get_u32(arguments);
    const char *tag = get_string(arguments);
    struct command *command;
    TAILQ_FOREACH (command, &commands, link) {
        bool ran = command->state != COMMAND_STARTING && command->state != COMMAND_FAILED;
        if (ran && (pid ? (uint32_t)command->pid == pid : has_tag(command, tag))) {
            *ret_command = command;
            return 0;
        }
    }
    return pid ? refuse(err, -ESRCH, "process with pid %u not found", pid)
               : refuse(err, -ESRCH, "process with tag '%s' not found", tag);
}

const struct command *command_after(pid_t pid)
{
    const struct command *best = NULL;
    const struct command *command;
    TAILQ_FOREACH (command, &commands, link)
        if (command->state == COMMAND_RUNNING && command->pid > pid && (!best || command->pid < best->pid))
            best = command;
    return best;
}

void command_kill_tree(struct command *command)
{
    if (command->reaper)
        reaper_kill_tree(command->reaper);
    else if (command->state == COMMAND_RUNNING)
        (void)kill(-command->pid, SIGKILL); /* guest root has killed the reaper */
}

static void begin_draining(struct command *command, int wait_status)
{
    command->state = COMMAND_DRAINING;
    command->wait_status = wait_status;
    command->timer = clock_boot_ms() + DRAIN_GRACE_MS;
    close_fd(&command->input);
    for (size_t i = 0; i < COUNT_OF(command->sources); i++) {
        struct output_source *source = &command->sources[i];
        int waiting = TERMINAL_DRAIN_SIZE;
        if (source->pipe.fd >= 0 && (command->terminal || ioctl(source->pipe.fd, FIONREAD, &waiting) == 0))
            source->left_to_drain = (size_t)waiting;
        source->pipe.ready = true;
    }
}

static void fail_to_start(struct command *command, int code, const struct error *failure)
{
    command->state = COMMAND_FAILED;
    command->failure_code = code;
    command->failure = *failure;
}

static void read_reports(struct command *command)
{
    while (command->reports.fd >= 0) {
        struct reaper_report report = {0};
        ssize_t size = read(command->reports.fd, &report, sizeof(report));
        if (size < 0 && errno == EAGAIN)
            return;
        if (size <= 0) {
            close_fd(&command->reports.fd);
            if (command->state == COMMAND_STARTING && command->pid)
                command->state = COMMAND_RUNNING;
            else if (command->state == COMMAND_STARTING)
                fail_to_start(command, -EIO, &(struct error){"the command was killed as it started"});
        } else if (command->state == COMMAND_STARTING && report.event == REAPER_FORKED) {
            command->pid = report.value;
        } else if (command->state == COMMAND_STARTING && report.event == REAPER_FAILED) {
            fail_to_start(command, report.value, &report.failure);
        } else if (command->state == COMMAND_STARTING && report.event == REAPER_STARTED) {
            command->state = COMMAND_RUNNING;
        } else if (command->state == COMMAND_RUNNING && report.event == REAPER_EXITED) {
            begin_draining(command, report.value);
        }
    }
}

void commands_child_exited(pid_t pid, int wait_status)
{
    struct command *command;
    TAILQ_FOREACH (command, &commands, link) {
        if (command->reaper == pid || command->state == COMMAND_STARTING)
            read_reports(command);
        if (command->reaper == pid) {
            command->reaper = 0;
            /* The reaper was killed between reaping the command and saying so. */
            if (command->state == COMMAND_RUNNING && kill(command->pid, 0) < 0)
                begin_draining(command, SIGKILL);
        } else if (command->state == COMMAND_RUNNING && command->pid == pid) {
            begin_draining(command, wait_status);
        }
    }
}

static size_t room_for_output(const struct command *command)
{
    size_t room = CHUNK_SIZE;
    const struct output_reader *reader;
    LIST_FOREACH (reader, &command->readers, link)
        if (reader->holds_output)
            room = MIN(room, output_log_room(command->log, reader->offset));
    return room;
}

static void collect_output(struct command *command, struct output_source *source)
{
    static uint8_t chunk[CHUNK_SIZE];
    size_t room =
        source->pipe.fd >= 0 && (source->pipe.ready || source->left_to_drain) ? room_for_output(command) : 0;
    if (room == 0)
        return;
    source->pipe.ready = false;
    ssize_t count = read(source->pipe.fd, chunk, room);
    if (count > 0) {
        output_log_append(command->log, (uint8_t)source->stream, chunk, (size_t)count);
        source->left_to_drain -= MIN(source->left_to_drain, (size_t)count);
        return;
    }
    source->left_to_drain = 0;
    if (count == 0 || errno != EAGAIN)
        close_fd(&source->pipe.fd);
}

/* When the reader will be dropped unless it makes progress, or INT64_MAX. */
static int64_t stall_deadline(const struct output_reader *reader)
{
    const struct command *command = reader->command;
    if (!reader->stalled_since)
        return INT64_MAX;
    const struct output_reader *other;
    LIST_FOREACH (other, &command->readers, link)
        if (other != reader && other->holds_output && other->offset == command->log->end)
            return reader->stalled_since + (reader->patient ? STALL_MS : SHARED_STALL_MS);
    return reader->patient ? INT64_MAX : reader->stalled_since + STALL_MS;
}

static void drop_stalled_readers(struct command *command, int64_t now)
{
    struct output_reader *reader;
    LIST_FOREACH (reader, &command->readers, link) {
        if (now >= stall_deadline(reader)) {
            reader->dropped = true;
            reader->holds_output = false;
            reader->stalled_since = 0;
        }
    }
}

static bool output_open(const struct command *command)
{
    return command->sources[0].pipe.fd >= 0 || command->sources[1].pipe.fd >= 0;
}

static bool output_left_to_drain(const struct command *command)
{
    return command->sources[0].left_to_drain > 0 || command->sources[1].left_to_drain > 0;
}

static void step_command(struct command *command, int64_t now)
{
    if (command->reports.ready)
        read_reports(command);
    command->reports.ready = false;

    if (command->state <= COMMAND_RUNNING && command->timer && now >= command->timer) {
        command->timer = 0;
        command->timed_out = true;
        command_kill_tree(command);
    }

    drop_stalled_readers(command, now);
    /* Collection goes on after the end, so that a background child's later write raises no SIGPIPE. */
    for (size_t i = 0; i < COUNT_OF(command->sources); i++)
        collect_output(command, &command->sources[i]);

    if (command->state == COMMAND_DRAINING && !output_left_to_drain(command) &&
        (!output_open(command) || now >= command->timer)) {
        command->state = COMMAND_ENDED;
        command->ended_at_offset = command->log->end;
        command->timer = now;
        TAILQ_REMOVE(&commands, command, link);
        TAILQ_INSERT_HEAD(&commands, command, link);
    }
}

static void forget_old_commands(int64_t now)
{
    size_t ended = 0;
    for (struct command *command = TAILQ_FIRST(&commands), *next; command; command = next) {
        next = TAILQ_NEXT(command, link);
        if (command->state < COMMAND_ENDED || command->users > 0 || output_open(command))
            continue;
        size_t kept = now - command->timer < RECENT_MS ? RECENTLY_ENDED_KEPT : ENDED_KEPT;
        if (command->state == COMMAND_FAILED || ++ended > kept) {
            TAILQ_REMOVE(&commands, command, link);
            free_command(command);
        }
    }
}

void commands_step(void)
{
    int64_t now = clock_boot_ms();
    for (struct command *command = TAILQ_FIRST(&commands), *next; command; command = next) {
        next = TAILQ_NEXT(command, link);
        if (command->state != COMMAND_ENDED || output_open(command) || command->reports.fd >= 0)
            step_command(command, now);
    }
    forget_old_commands(now);
}

static void time_stalled_readers(struct command *command)
{
    struct output_reader *reader;
    LIST_FOREACH (reader, &command->readers, link) {
        if (!reader->holds_output || output_log_room(command->log, reader->offset) > 0)
            continue;
        if (!reader->stalled_since)
            reader->stalled_since = clock_boot_ms();
        loop_wake_at(stall_deadline(reader));
    }
}

void commands_prepare(void)
{
    struct command *command;
    TAILQ_FOREACH (command, &commands, link) {
        loop_want(&command->reports, POLLIN);
        if (command->state <= COMMAND_RUNNING && command->timer)
            loop_wake_at(command->timer);
        if (command->state == COMMAND_DRAINING && !output_left_to_drain(command))
            loop_wake_at(command->timer);
        if (!output_open(command))
            continue;

        if (room_for_output(command) == 0) {
            time_stalled_readers(command);
            continue;
        }
        loop_want(&command->sources[0].pipe, POLLIN);
        loop_want(&command->sources[1].pipe, POLLIN);
        if (output_left_to_drain(command))
            loop_wake_now();
    }
}
