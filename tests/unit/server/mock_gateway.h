/* The gateway's end of the link. It agrees to everything, unless a test says otherwise. */
#pragma once

#include "base/unix_socket.h"
#include "wire/gateway_protocol.h"
#include "wire/packet_link.h"

#include "../base/fixtures.h"

struct mock_gateway {
    int listener, link;
    bool absent;         /* it takes no connection */
    bool deaf;           /* it reads nothing */
    const char *refused; /* the type of request that fails, with EAGAIN */
    unsigned sockets;    /* that it holds */
    json_t *held_back;   /* an event that it has queued, and sends only ahead of its next reply */
    json_t *last_attach;
    struct buffer heard; /* the types of the latest requests, each followed by a space */
};

static inline void mock_gateway_start(struct mock_gateway *gateway, int directory)
{
    *gateway = (struct mock_gateway){.link = -1};
    gateway->listener = unix_listen_at(directory, GATEWAY_LINK_SOCKET_NAME, SOCK_SEQPACKET | SOCK_NONBLOCK,
                                       geteuid(), getegid(), 0600);
    require(gateway->listener >= 0);
}

static inline void mock_gateway_stop(struct mock_gateway *gateway)
{
    close_fd(&gateway->listener);
    close_fd(&gateway->link);
    json_decref(gateway->held_back);
    json_decref(gateway->last_attach);
    buffer_free(&gateway->heard);
}

/* Takes `packet`. */
static inline void mock_gateway_say(struct mock_gateway *gateway, json_t *packet)
{
    autofree_buffer struct buffer text = {0};
    append_json(&text, packet);
    json_decref(packet);
    require(!text.failed && send_with_fd(gateway->link, text.data, text.length, -1) == 0);
}

static inline json_t *mock_gateway_result(const struct mock_gateway *gateway, const char *type)
{
    if (string_equal(type, "attach"))
        return json_pack("{sb}", "has_sockets", gateway->sockets >= 2);
    if (string_equal(type, "secret.list"))
        return json_pack("{s[] sb}", "secrets", "more", false);
    return json_pack("{ss ss si}", "id", "sec_1", "name", "a", "version", 1);
}

static inline bool mock_gateway_step(struct mock_gateway *gateway)
{
    static char text[PACKET_SIZE_MAX];
    if (gateway->link < 0) {
        gateway->link = gateway->absent ? -1 : accept4(gateway->listener, NULL, NULL, SOCK_NONBLOCK);
        if (gateway->link >= 0)
            mock_gateway_say(gateway, json_pack("{ss ss}", "type", "hello", "ca", "the certificates"));
        return gateway->link >= 0;
    }
    autoclose int fd = -1;
    ssize_t size = gateway->deaf ? -EAGAIN : receive_with_fd(gateway->link, text, sizeof(text), &fd);
    if (size == -EAGAIN)
        return false;
    /* No request may make the server break the link. */
    require(size > 0);
    autojson json_t *packet = json_loadb(text, (size_t)size, 0, NULL);
    const char *type = json_string_member(packet, "type");
    require(type && string_equal(type, "socket") == (fd >= 0));
    if (gateway->heard.length > 4096)
        buffer_truncate(&gateway->heard, 0);
    buffer_printf(&gateway->heard, "%s ", type);

    bool refused = gateway->refused && string_equal(type, gateway->refused);
    gateway->sockets = string_equal(type, "detach") ? 0 : gateway->sockets + (fd >= 0 && !refused);
    if (string_equal(type, "attach")) {
        json_decref(gateway->last_attach);
        gateway->last_attach = json_incref(packet);
    }
    if (!json_object_get(packet, "id"))
        return true;
    if (gateway->held_back)
        mock_gateway_say(gateway, move_pointer(gateway->held_back));
    mock_gateway_say(gateway,
                     json_pack("{ss sO si ss so}", "type", "reply", "id", json_object_get(packet, "id"),
                               "code", refused ? EAGAIN : 0, "message", "the mock refuses", "result",
                               mock_gateway_result(gateway, type)));
    return true;
}
