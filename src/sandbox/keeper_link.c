#include "sandbox/keeper_link.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "base/log.h"
#include "base/unix_socket.h"

struct keeper_link {
    struct keepers *keepers;
    char id[SANDBOX_ID_SIZE];
    int socket;
    struct event *readable;
    const struct keeper_callbacks *callbacks;
    void *owner; /* NULL once it has been told how things ended */
    bool cleaned;
    LIST_ENTRY(keeper_link) entry;
};

struct packet {
    struct keeper_message message;
    struct error failure;
};

static void request_sweep(const struct keepers *keepers, const char *id)
{
    struct launcher_request request = {.type = LAUNCHER_SWEEP};
    copy_string(request.id, sizeof(request.id), id);
    int r = send_with_fd(keepers->launcher, &request, sizeof(request), -1);
    if (r < 0)
        log_line("sandbox %s: its remains wait for the next restart: %s", id, strerror(-r));
}

static void free_link(struct keeper_link *link)
{
    LIST_REMOVE(link, entry);
    if (link->readable)
        event_free(link->readable);
    close_fd(&link->socket);
    free(link);
}

static void deliver(struct keeper_link *link, struct packet *packet, int *fd)
{
    const struct keeper_message *message = &packet->message;
    if (message->type == KEEPER_CLEANED)
        link->cleaned = true;
    if (!link->owner)
        return;

    if (message->type == KEEPER_READY && *fd >= 0)
        link->callbacks->on_ready(link->owner, move_fd(fd));
    else if (message->type == KEEPER_USAGE || message->type == KEEPER_NO_USAGE)
        link->callbacks->on_usage(link->owner, message->value,
                                  message->type == KEEPER_USAGE ? &message->usage : NULL);
    else if (message->type == KEEPER_SOCKET)
        link->callbacks->on_socket(link->owner, *fd >= 0 ? move_fd(fd) : -EMFILE);
    else if (message->type == KEEPER_NO_SOCKETS)
        link->callbacks->on_socket(link->owner, message->value ? -(int)message->value : -EIO);
    else if (message->type == KEEPER_FAILED)
        link->callbacks->on_failed(move_pointer(link->owner), -(int)message->value, packet->failure.message);
    else if (message->type == KEEPER_ENDED)
        link->callbacks->on_ended(move_pointer(link->owner), (enum keeper_ending)message->value,
                                  &message->usage);
}

static void on_readable(evutil_socket_t socket, short events, void *context)
{
    struct keeper_link *link = context;
    struct packet packet = {0};
    autoclose int fd = -1;
    ssize_t size = receive_with_fd(socket, &packet, sizeof(packet), &fd);
    /* A reset only says that the keeper left messages of ours unread. Its own are still to be had. */
    if (size == -EAGAIN || size == -ECONNRESET)
        return;
    packet.failure.message[sizeof(packet.failure.message) - 1] = 0;
    if (size >= (ssize_t)sizeof(packet.message) && packet.message.version == KEEPER_PROTOCOL_VERSION) {
        deliver(link, &packet, &fd);
        return;
    }

    /* Whatever went wrong, a sandbox that we cannot follow must not run on. */
    if (size != 0 && keeper_send(link, KEEPER_KILL, 0) < 0)
        log_line("sandbox %s: its keeper cannot be understood, and holds it until its deadline", link->id);
    if (!link->cleaned)
        request_sweep(link->keepers, link->id);
    if (link->owner)
        link->callbacks->on_lost(link->owner);
    free_link(link);
}

/* Takes over the socket. */
static int new_link(struct keepers *keepers, const char *id, int socket,
                    const struct keeper_callbacks *callbacks, void *owner, struct keeper_link **ret_link,
                    struct error *err)
{
    struct keeper_link *link = malloc(sizeof(*link));
    if (!link) {
        close_fd(&socket);
        return fail(err, -ENOMEM, "connect to a keeper");
    }
    *link =
        (struct keeper_link){.keepers = keepers, .socket = socket, .callbacks = callbacks, .owner = owner};
    copy_string(link->id, sizeof(link->id), id);
    LIST_INSERT_HEAD(&keepers->links, link, entry);
    link->readable = event_new(keepers->loop, socket, EV_READ | EV_PERSIST, on_readable, link);
    if (!link->readable || event_add(link->readable, NULL) < 0) {
        free_link(link);
        return fail(err, -ENOMEM, "connect to a keeper");
    }
    *ret_link = link;
    return 0;
}

int keeper_launch(struct keepers *keepers, const struct launcher_request *request,
                  const struct keeper_callbacks *callbacks, void *owner, struct keeper_link **ret_link,
                  struct error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return fail(err, -EAGAIN, "the server has no descriptors left for another sandbox");
    autoclose int ours = ends[0];
    autoclose int theirs = ends[1];
    int r = send_with_fd(keepers->launcher, request, sizeof(*request), theirs);
    if (r == -EAGAIN)
        return refuse(err, r, "too many sandboxes are starting at once");
    if (r < 0)
        return refuse(err, -EIO, "ask the launcher for a sandbox: %s", strerror(-r));
    return new_link(keepers, request->id, move_fd(&ours), callbacks, owner, ret_link, err);
}

int keeper_reconnect(struct keepers *keepers, const char *id, const struct keeper_callbacks *callbacks,
                     void *owner, struct keeper_link **ret_link, struct error *err)
{
    char path[sizeof(SANDBOXES_DIRECTORY "//" KEEPER_SOCKET_NAME) + SANDBOX_ID_LENGTH];
    format_string(path, sizeof(path), SANDBOXES_DIRECTORY "/%s/" KEEPER_SOCKET_NAME, id);
    int socket = unix_connect_at(keepers->state_directory, path, SOCK_SEQPACKET | SOCK_NONBLOCK);
    if (socket == -ENOENT || socket == -ECONNREFUSED || socket == -EACCES) {
        request_sweep(keepers, id);
        return refuse(err, -ESRCH, "sandbox %s has no keeper", id);
    }
    if (socket < 0)
        return fail(err, socket, "connect to the keeper of sandbox %s", id);
    return new_link(keepers, id, socket, callbacks, owner, ret_link, err);
}

int keeper_send(struct keeper_link *link, enum keeper_message_type type, uint64_t value)
{
    struct keeper_message message = {.version = KEEPER_PROTOCOL_VERSION, .type = type, .value = value};
    return send_with_fd(link->socket, &message, sizeof(message), -1);
}

struct note_path {
    char text[sizeof(ENDINGS_DIRECTORY "/") + SANDBOX_ID_LENGTH];
};

static struct note_path note_path(const char *id)
{
    struct note_path path;
    format_string(path.text, sizeof(path.text), ENDINGS_DIRECTORY "/%s", id);
    return path;
}

bool keeper_read_note(const struct keepers *keepers, const char *id, enum keeper_ending *ret_ending,
                      int64_t *ret_wall_ms)
{
    char note[64] = "";
    if (readlinkat(keepers->state_directory, note_path(id).text, note, sizeof(note) - 1) < 0)
        return false;
    char *time;
    *ret_ending = (enum keeper_ending)strtoul(note, &time, 10);
    *ret_wall_ms = strtoll(time, NULL, 10);
    return true;
}

void keeper_discard_note(const struct keepers *keepers, const char *id)
{
    (void)unlinkat(keepers->state_directory, note_path(id).text, 0);
}

void keepers_disconnect(struct keepers *keepers)
{
    for (struct keeper_link *link = LIST_FIRST(&keepers->links), *next; link; link = next) {
        next = LIST_NEXT(link, entry);
        free_link(link);
    }
}
