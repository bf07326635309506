/* The input as a DNS query. Its answer, read as a query again, must ask the same. */
#include "gateway/dns_message.h"

#include "../unit/base/fixtures.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct dns_query query, again;
    int outcome = dns_query_parse(data, size, &query);
    if (outcome < 0)
        return 0;
    autofree_buffer struct buffer answer = {0};
    dns_answer_append(&answer, &query, (enum dns_outcome)outcome, outcome == DNS_FOUND);
    require(query.echoed_size <= size && answer.length <= 512);
    require(dns_query_parse(answer.data, answer.length, &again) == -EBADMSG);
    if (outcome != DNS_FOUND)
        return 0;
    answer.data[2] &= 0x7f;
    require(dns_query_parse(answer.data, answer.length, &again) == DNS_FOUND);
    require(again.type == query.type && string_equal(again.host.text, query.host.text));
    require(!query.host.text[strspn(query.host.text, "abcdefghijklmnopqrstuvwxyz0123456789-_.")]);
    return 0;
}
