/* One connection's life. All its callbacks are called from advance(), and http_* calls only schedule that. */
#include "http/connection.h"

#include <openssl/ssl.h>
#include <sys/param.h>

#include "base/clock.h"
#include "base/text.h"

enum {
    ROUNDS_PER_TURN = 8, /* then other connections get theirs */
    LINGER_SILENCE_MS = 2000,
    LINGER_MAX_MS = 30000,
};

#define NO_DEADLINE INT64_MAX

static void move_to_queue(struct http_connection *connection, struct connection_queue *queue)
{
    if (connection->queue == queue || connection->queue == &connection->server->surplus)
        return;
    if (connection->queue)
        TAILQ_REMOVE(connection->queue, connection, link);
    TAILQ_INSERT_TAIL(queue, connection, link);
    connection->queue = queue;
}

void connection_schedule(struct http_connection *connection)
{
    connection->work_left = true;
    if (!connection->advancing)
        event_active(connection->wake, EV_TIMEOUT, 0);
}

void connection_wind_down(struct http_connection *connection)
{
    if (connection->stage == CONNECTION_OPEN)
        connection->stage = CONNECTION_FLUSHING;
    connection_schedule(connection);
}

static bool reply_pending(const struct http_connection *connection)
{
    return connection->exchange && connection->exchange->reply != REPLY_FINISHED;
}

/* Answers in the library's name if no reply has begun, and closes in any case. */
static void refuse_request(struct http_connection *connection, int status, const char *message)
{
    struct http_exchange *exchange = connection->exchange;
    if (exchange ? exchange->reply == REPLY_NOT_BEGUN : !http_parser_has_head(&connection->parser)) {
        const char *method = connection->parser.method;
        append_refusal(&connection->output, status, message, method && string_equal(method, "HEAD"));
    }
    if (exchange)
        http_abort(exchange);
    connection_wind_down(connection);
}

static void refuse_for_lack_of_room(struct http_connection *connection)
{
    struct error why;
    error_set(&why, "the server is at its limit of %zu connections; try again shortly",
              connection->server->limits.connections);
    refuse_request(connection, 503, why.message);
}

static void end_exchange(struct http_connection *connection)
{
    struct http_exchange *exchange = connection->exchange;
    if (!exchange)
        return;
    exchange->reply = REPLY_FINISHED;
    if (exchange->callbacks.on_close)
        exchange->callbacks.on_close(exchange->owner);
    exchange_free(exchange);
    connection->exchange = NULL;
    connection->served = true;
}

static void tell_watcher(struct http_connection *connection)
{
    void (*on_close)(void *) = move_pointer(connection->on_close);
    if (on_close)
        on_close(connection->watcher);
}

void connection_close(struct http_connection *connection)
{
    struct http_server *server = connection->server;
    connection->advancing = true;
    TAILQ_REMOVE(connection->queue, connection, link);
    if (connection->queue == &server->surplus)
        server->surplus_count--;
    else
        server->connection_count--;

    if (reply_pending(connection))
        http_abort(connection->exchange);
    end_exchange(connection);
    tell_watcher(connection);

    transport_close(&connection->transport);
    if (connection->wake)
        event_free(connection->wake);
    http_parser_free(&connection->parser);
    buffer_free(&connection->input);
    buffer_free(&connection->output);
    free(connection);
}

static int status_for(ssize_t code)
{
    return code == -E2BIG ? 431 : code == -ENOTSUP ? 501 : code == -ENOMEM ? 503 : 400;
}

static bool request_complete(const struct http_connection *connection)
{
    return connection->parser.stage == HTTP_AT_END;
}

static ssize_t parse_body(struct http_connection *connection, const uint8_t *data, size_t size,
                          struct error *err)
{
    struct http_exchange *exchange = reply_pending(connection) ? connection->exchange : NULL;
    size_t waiting = exchange ? exchange->body.length : 0;
    ssize_t count = http_parser_feed(&connection->parser, data, size, exchange ? &exchange->body : NULL, err);
    if (count < 0)
        return count;

    if (!exchange) {
        connection->discarded += (size_t)count;
        if (connection->discarded > HTTP_DISCARD_MAX)
            connection_wind_down(connection);
        return count;
    }
    exchange->body_complete = request_complete(connection);
    exchange->body_unannounced |= exchange->body_complete || exchange->body.length > waiting;
    exchange->continue_awaited &= !exchange->body_complete && count == 0;
    return count;
}

/* Returns how many bytes are dealt with. The rest belong to a later request. */
static size_t parse(struct http_connection *connection, const uint8_t *data, size_t size)
{
    struct error err;
    ssize_t head_size = 0;
    bool new_request = !http_parser_has_head(&connection->parser);
    if (new_request) {
        head_size = http_parser_feed(&connection->parser, data, size, NULL, &err);
        if (head_size < 0)
            refuse_request(connection, status_for(head_size), err.message);
        if (head_size < 0 || !http_parser_has_head(&connection->parser))
            return size;
        connection->exchange = exchange_new(connection);
        if (!connection->exchange) {
            connection->stage = CONNECTION_BROKEN;
            return size;
        }
        connection->awaited = AWAIT_NOTHING;
        move_to_queue(connection, &connection->server->busy);
    }

    ssize_t body_size = parse_body(connection, data + head_size, size - (size_t)head_size, &err);
    if (body_size < 0) {
        refuse_request(connection, status_for(body_size), err.message);
        return size;
    }
    if (new_request)
        connection->server->handler(connection->exchange, connection->server->context);
    return (size_t)(head_size + body_size);
}

static bool wants_input(const struct http_connection *connection)
{
    if (connection->stage != CONNECTION_OPEN)
        return true;
    if (request_complete(connection))
        return false;
    return !reply_pending(connection) || connection->exchange->body.length < HTTP_BODY_WAITING_MAX;
}

static bool has_input(const struct http_connection *connection)
{
    return connection->input.length > 0 || (connection->transport.readable && !connection->input_ended);
}

static void take_input(struct http_connection *connection)
{
    struct buffer *input = &connection->input;
    if (input->length > 0) {
        bool open = connection->stage == CONNECTION_OPEN;
        buffer_consume(input, open ? parse(connection, input->data, input->length) : input->length);
        return;
    }

    uint8_t *space = connection->server->read_space;
    ssize_t count = transport_read(&connection->transport, space, HTTP_READ_SIZE);
    if (count == 0)
        connection->input_ended = true;
    else if (count < 0 && count != -EAGAIN)
        connection->stage = CONNECTION_BROKEN;
    if (count <= 0)
        return;

    /* These two timeouts count silence, so they start again. */
    if (connection->awaited == AWAIT_BODY || connection->awaited == AWAIT_CLOSE)
        connection->awaited = AWAIT_NOTHING;
    if (connection->stage == CONNECTION_OPEN) {
        size_t taken = parse(connection, space, (size_t)count);
        buffer_append(input, space + taken, (size_t)count - taken);
    }
}

static void announce_body(struct http_connection *connection)
{
    struct http_exchange *exchange = connection->exchange;
    if (!reply_pending(connection) || !exchange->callbacks.on_body)
        return;
    if (exchange->reply == REPLY_NOT_BEGUN)
        exchange_send_continue(exchange);
    if (exchange->body_unannounced) {
        exchange->body_unannounced = false;
        exchange->callbacks.on_body(exchange->owner);
    }
}

static void send_output(struct http_connection *connection)
{
    if (connection->output.failed || connection->input.failed)
        connection->stage = CONNECTION_BROKEN;
    if (connection->stage == CONNECTION_BROKEN || connection->output.length == 0 ||
        !connection->transport.writable)
        return;
    ssize_t count = transport_write(&connection->transport, &connection->output);
    if (count < 0)
        connection->stage = CONNECTION_BROKEN;
    if (count <= 0)
        return;

    connection->output_deadline = NO_DEADLINE;
    struct http_exchange *exchange = connection->exchange;
    if (exchange && exchange->reply == REPLY_STREAMING && exchange->callbacks.on_drain &&
        !http_reply_congested(exchange))
        exchange->callbacks.on_drain(exchange->owner);
}

/* Once a finished reply has gone, ends its exchange and moves on to the next request or to the close. */
static void move_on(struct http_connection *connection)
{
    if (connection->output.length > 0 || reply_pending(connection))
        return;
    if (connection->exchange && connection->exchange->ends_with_reset)
        connection->stage = CONNECTION_BROKEN;
    end_exchange(connection);

    if (connection->stage == CONNECTION_OPEN && request_complete(connection)) {
        http_parser_reset(&connection->parser);
        connection->discarded = 0;
    } else if (connection->stage == CONNECTION_FLUSHING) {
        transport_end_output(&connection->transport);
        connection->stage = CONNECTION_LINGERING;
        connection->linger_end = clock_boot_ms() + LINGER_MAX_MS;
        tell_watcher(connection);
    }
    if (connection->stage == CONNECTION_LINGERING && connection->input_ended)
        connection->stage = CONNECTION_BROKEN;
}

/* A peer that stops sending is taken to have left. It still gets what was written by then. */
static void notice_hangup(struct http_connection *connection)
{
    transport_check_hangup(&connection->transport);
    if (connection->stage != CONNECTION_OPEN || !connection->transport.hung_up)
        return;
    if (reply_pending(connection))
        http_abort(connection->exchange);
    else if (connection->input_ended)
        connection_wind_down(connection);
}

static enum awaited_input awaited_input(const struct http_connection *connection)
{
    const struct http_exchange *exchange = connection->exchange;
    if (connection->stage != CONNECTION_OPEN)
        return connection->stage == CONNECTION_LINGERING ? AWAIT_CLOSE : AWAIT_NOTHING;
    if (!wants_input(connection))
        return AWAIT_NOTHING;
    if (reply_pending(connection))
        return exchange->pauses_allowed || exchange->continue_awaited ? AWAIT_NOTHING : AWAIT_BODY;
    if (http_parser_has_head(&connection->parser))
        return AWAIT_END_OF_DISCARD;
    if (connection->parser.begun || !connection->served)
        return AWAIT_HEAD;
    return connection->on_close ? AWAIT_NOTHING : AWAIT_NEXT_REQUEST;
}

static int64_t input_deadline(const struct http_connection *connection, int64_t now)
{
    const struct http_limits *limits = &connection->server->limits;
    switch (connection->awaited) {
    case AWAIT_NEXT_REQUEST:
        return now + limits->idle_timeout_ms;
    case AWAIT_HEAD:
        return now + limits->head_timeout_ms;
    case AWAIT_BODY:
    case AWAIT_END_OF_DISCARD:
        return now + limits->body_timeout_ms;
    case AWAIT_CLOSE:
        return MIN(now + LINGER_SILENCE_MS, connection->linger_end);
    default:
        return NO_DEADLINE;
    }
}

static void update_deadlines(struct http_connection *connection, int64_t now)
{
    enum awaited_input awaited = awaited_input(connection);
    if (awaited != connection->awaited || awaited == AWAIT_NOTHING) {
        connection->awaited = awaited;
        connection->input_deadline = input_deadline(connection, now);
    }

    bool patient =
        connection->exchange && connection->exchange->pauses_allowed && !connection->transport.hung_up;
    if (connection->output.length == 0 || patient)
        connection->output_deadline = NO_DEADLINE;
    else if (connection->output_deadline == NO_DEADLINE)
        connection->output_deadline = now + connection->server->limits.write_timeout_ms;
}

static void enforce_deadlines(struct http_connection *connection, int64_t now)
{
    const struct http_limits *limits = &connection->server->limits;
    if (now >= connection->output_deadline) {
        transport_reset_on_close(&connection->transport);
        connection->stage = CONNECTION_BROKEN;
    }
    if (now < connection->input_deadline)
        return;

    struct error why;
    if (connection->awaited == AWAIT_HEAD) {
        error_set(&why, "the request's headers did not arrive within %d ms", limits->head_timeout_ms);
        refuse_request(connection, 408, why.message);
    } else if (connection->awaited == AWAIT_BODY) {
        error_set(&why, "the request's body stalled for %d ms", limits->body_timeout_ms);
        refuse_request(connection, 408, why.message);
    } else if (connection->awaited == AWAIT_END_OF_DISCARD) {
        connection_wind_down(connection);
    } else {
        connection->stage = CONNECTION_BROKEN;
    }
}

static void run_round(struct http_connection *connection)
{
    connection->work_left = false;
    if (wants_input(connection) && has_input(connection))
        take_input(connection);
    announce_body(connection);
    send_output(connection);
    move_on(connection);
    connection->work_left |= wants_input(connection) && has_input(connection);
    if (!connection->work_left)
        notice_hangup(connection);
}

static int sleep_until_needed(struct http_connection *connection, int64_t now)
{
    struct http_server *server = connection->server;
    bool idle = !connection->exchange && connection->output.length == 0 && connection->input.length == 0 &&
                !connection->on_close;
    move_to_queue(connection, idle ? &server->idle : &server->busy);

    /* An expired timer, unlike an activated event, lets the loop poll first. */
    if (connection->work_left)
        return event_add(connection->wake, &(struct timeval){0});

    buffer_trim(&connection->input);
    buffer_trim(&connection->output);
    if (connection->exchange)
        buffer_trim(&connection->exchange->body);
    int64_t deadline = MIN(connection->input_deadline, connection->output_deadline);
    if (deadline == NO_DEADLINE)
        return event_del(connection->wake);
    int64_t wait = MAX(deadline - now, 0);
    return event_add(connection->wake, &(struct timeval){wait / 1000, wait % 1000 * 1000});
}

static void advance(void *argument)
{
    struct http_connection *connection = argument;
    connection->advancing = connection->work_left = true;
    /* The kernel reports room only in large steps. Before giving up on a reader, see if there is any. */
    if (connection->output_deadline != NO_DEADLINE && clock_boot_ms() >= connection->output_deadline)
        connection->transport.writable = true;
    for (int i = 0; i < ROUNDS_PER_TURN && connection->work_left && connection->stage != CONNECTION_BROKEN;
         i++)
        run_round(connection);

    int64_t now = clock_boot_ms();
    update_deadlines(connection, now);
    enforce_deadlines(connection, now);
    if (connection->stage == CONNECTION_BROKEN || sleep_until_needed(connection, now) < 0)
        connection_close(connection);
    else
        connection->advancing = false;
}

static void on_wake(evutil_socket_t fd, short what, void *connection)
{
    advance(connection);
}

static int accept_tls(struct http_connection *connection)
{
    SSL *session = SSL_new(connection->server->tls);
    if (session)
        SSL_set_accept_state(session);
    return transport_start_tls(&connection->transport, session);
}

void connection_accept(struct http_server *server, int fd, bool local, bool surplus)
{
    struct http_connection *connection = calloc(1, sizeof(*connection));
    if (!connection) {
        close_fd(&fd);
        return;
    }
    connection->server = server;
    connection->input_deadline = connection->output_deadline = NO_DEADLINE;
    http_parser_init(&connection->parser, HTTP_REQUEST, server->limits.head_size,
                     server->limits.header_count);
    move_to_queue(connection, surplus ? &server->surplus : &server->idle);
    if (surplus)
        server->surplus_count++;
    else
        server->connection_count++;

    connection->wake = evtimer_new(server->loop, on_wake, connection);
    if (transport_open(&connection->transport, server->loop, fd, local, advance, connection) < 0 ||
        !connection->wake || (!local && server->tls && accept_tls(connection) < 0)) {
        connection_close(connection);
        return;
    }
    if (surplus)
        refuse_for_lack_of_room(connection);
    advance(connection);
}

void connection_evict(struct http_connection *connection)
{
    if (connection->awaited == AWAIT_HEAD) {
        refuse_for_lack_of_room(connection);
        send_output(connection);
    }
    connection_close(connection);
}

struct http_connection *http_connection_watch(struct http_exchange *exchange, void (*on_close)(void *owner),
                                              void *owner)
{
    struct http_connection *connection = exchange->connection;
    if (connection->on_close)
        return NULL;
    connection->on_close = on_close;
    connection->watcher = owner;
    return connection;
}

void http_connection_unwatch(struct http_connection *connection)
{
    connection->on_close = NULL;
    connection_schedule(connection);
}
