#include <sys/socket.h>

#include "http/client.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 || send(ends[1], data, size, MSG_DONTWAIT) < 0)
        abort();
    close_fd(&ends[1]);

    struct error err;
    struct http_client client;
    http_client_init(&client, ends[0], -1);
    if (http_client_read_head(&client, &err) > 0 && http_client_read_all(&client, size, &err) == -EFBIG)
        abort();
    const char *type = http_client_header(&client, "content-type");
    if (type && (*type == ' ' || *type == '\t'))
        abort();
    http_client_close(&client);
    return 0;
}
