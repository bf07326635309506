#include "gateway/dns_message.h"

#include <endian.h>
#include <string.h>

enum {
    HEADER_SIZE = 12,
    LABEL_LENGTH_MAX = 63,
    TYPE_AND_CLASS_SIZE = 4,
    CLASS_INTERNET = 1,
    TIME_TO_LIVE_S = 3600,

    IS_RESPONSE = 0x8000,
    OPCODE_MASK = 0x7800,
    RECURSION_DESIRED = 0x0100,
    RECURSION_AVAILABLE = 0x0080,
    POINTER = 0xc000,
};

static uint16_t u16_at(const uint8_t *data)
{
    return (uint16_t)(data[0] << 8 | data[1]);
}

static void append_u16(struct buffer *out, unsigned value)
{
    uint16_t bytes = htobe16((uint16_t)value);
    buffer_append(out, &bytes, sizeof(bytes));
}

int dns_query_parse(const uint8_t *message, size_t size, struct dns_query *ret_query)
{
    if (size < HEADER_SIZE || (u16_at(message + 2) & IS_RESPONSE))
        return -EBADMSG;
    *ret_query = (struct dns_query){.message = message, .echoed_size = HEADER_SIZE};
    if (u16_at(message + 2) & OPCODE_MASK)
        return DNS_NOT_IMPLEMENTED;
    if (u16_at(message + 4) != 1)
        return DNS_MALFORMED;

    /* The first name of a message has nothing to point back to, so it is never compressed. */
    char text[HOST_SIZE];
    size_t length = 0;
    size_t at = HEADER_SIZE;
    bool dot_in_label = false;
    for (size_t label; at < size && (label = message[at]) > 0; at += 1 + label) {
        if (label > LABEL_LENGTH_MAX || label >= size - at || label >= sizeof(text) - length)
            return DNS_MALFORMED;
        dot_in_label |= memchr(message + at + 1, '.', label) != NULL;
        memcpy(text + length, message + at + 1, label);
        length += label;
        text[length++] = '.';
    }
    if (size - at < 1 + TYPE_AND_CLASS_SIZE)
        return DNS_MALFORMED;
    ret_query->echoed_size = at + 1 + TYPE_AND_CLASS_SIZE;
    ret_query->type = u16_at(message + at + 1);
    if (u16_at(message + at + 3) != CLASS_INTERNET)
        return DNS_NOT_IMPLEMENTED;
    if (dot_in_label || length == 0 || host_parse(text, length - 1, &ret_query->host) < 0 ||
        ret_query->host.is_address)
        return DNS_NO_SUCH_NAME;
    return DNS_FOUND;
}

void dns_answer_append(struct buffer *out, const struct dns_query *query, enum dns_outcome outcome,
                       uint32_t address)
{
    unsigned repeated_flags = u16_at(query->message + 2) & (OPCODE_MASK | RECURSION_DESIRED);
    const unsigned header[] = {u16_at(query->message),
                               IS_RESPONSE | RECURSION_AVAILABLE | repeated_flags | outcome,
                               query->echoed_size > HEADER_SIZE,
                               address != 0,
                               0,
                               0};
    for (size_t i = 0; i < COUNT_OF(header); i++)
        append_u16(out, header[i]);
    buffer_append(out, query->message + HEADER_SIZE, query->echoed_size - HEADER_SIZE);

    const unsigned record[] = {POINTER | HEADER_SIZE, DNS_TYPE_A,      CLASS_INTERNET, 0,
                               TIME_TO_LIVE_S,        sizeof(address), address >> 16,  address};
    for (size_t i = 0; address && i < COUNT_OF(record); i++)
        append_u16(out, record[i]);
}
