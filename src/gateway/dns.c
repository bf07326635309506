#include "gateway/dns.h"

#include <netinet/in.h>

#include "gateway/dns_message.h"
#include "gateway/tenant.h"

enum {
    DATAGRAMS_IN_TURN = 16,
    LENGTH_SIZE = 2,
};

static bool is_reverse_lookup(const struct dns_query *query)
{
    const char *last_label = strrchr(query->host.text, '.');
    return query->type == DNS_TYPE_PTR && last_label && string_equal(last_label, ".arpa");
}

static enum dns_outcome look_up(struct tenant *tenant, const struct dns_query *query, uint32_t *ret_address)
{
    if (is_reverse_lookup(query))
        return DNS_NO_SUCH_NAME;
    struct refusal refusal = {0};
    bool allowed = judge_name(tenant, &query->host, &refusal);
    const struct name *name = names_find(&tenant->names, query->host.text);
    /* Programs ask for both kinds of address at once, which is one lookup. */
    bool repeat = name && query->type == DNS_TYPE_AAAA;
    if (!name && (allowed || names_count(&tenant->names) < UNLISTED_NAMES_MAX))
        name = names_add(&tenant->names, &query->host);
    if (!repeat)
        report_refusal(tenant, "dns", &(struct attempt){.destination.host = query->host}, NULL, &refusal);

    if (!name)
        return allowed ? DNS_FAILED : DNS_NO_SUCH_NAME;
    *ret_address = query->type == DNS_TYPE_A ? name->address : 0;
    return DNS_FOUND;
}

void dns_answer(struct tenant *tenant, const uint8_t *message, size_t size, struct buffer *answer)
{
    struct dns_query query;
    int outcome = dns_query_parse(message, size, &query);
    uint32_t address = 0;
    if (outcome == DNS_FOUND)
        outcome = (int)look_up(tenant, &query, &address);
    if (outcome >= 0)
        dns_answer_append(answer, &query, (enum dns_outcome)outcome, address);
}

void dns_on_datagram(evutil_socket_t socket, short events, void *tenant)
{
    for (int i = 0; i < DATAGRAMS_IN_TURN; i++) {
        uint8_t message[DNS_QUERY_SIZE_MAX];
        struct sockaddr_in asker;
        socklen_t asker_size = sizeof(asker);
        ssize_t size = recvfrom(socket, message, sizeof(message), 0, (struct sockaddr *)&asker, &asker_size);
        if (size < 0)
            return;
        autofree_buffer struct buffer answer = {0};
        dns_answer(tenant, message, (size_t)size, &answer);
        if (answer.length > 0 && !answer.failed)
            (void)sendto(socket, answer.data, answer.length, 0, (struct sockaddr *)&asker, asker_size);
    }
}

int dns_answer_stream(struct tenant *tenant, struct buffer *in, struct buffer *out)
{
    size_t size = in->length < LENGTH_SIZE ? 0 : (size_t)(in->data[0] << 8 | in->data[1]);
    if (size > DNS_QUERY_SIZE_MAX)
        return -EBADMSG;
    if (in->length < LENGTH_SIZE + size)
        return 0;
    autofree_buffer struct buffer answer = {0};
    dns_answer(tenant, in->data + LENGTH_SIZE, size, &answer);
    buffer_consume(in, LENGTH_SIZE + size);
    if (answer.length == 0 || answer.failed)
        return -EBADMSG;
    uint16_t length = htons((uint16_t)answer.length);
    buffer_append(out, &length, sizeof(length));
    buffer_append(out, answer.data, answer.length);
    return 1;
}
