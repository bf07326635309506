#include "guest/pem.h"

#include <string.h>

static const char BEGIN[] = "-----BEGIN CERTIFICATE-----\n";
static const char END[] = "\n-----END CERTIFICATE-----\n";
static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

bool pem_next(const char **cursor, struct pem *ret_certificate)
{
    const char *begin = strstr(*cursor, BEGIN);
    const char *end = begin ? strstr(begin + strlen(BEGIN), END) : NULL;
    if (!end)
        return false;
    *cursor = end + strlen(END);
    *ret_certificate = (struct pem){.text = begin, .length = (size_t)(*cursor - begin)};
    return true;
}

void pem_append_base64(struct pem certificate, struct buffer *base64)
{
    for (size_t i = strlen(BEGIN); i < certificate.length - strlen(END); i++)
        if (certificate.text[i] == '=' || strchr(DIGITS, certificate.text[i]))
            buffer_append(base64, &certificate.text[i], 1);
}

void pem_append_der(struct pem certificate, struct buffer *der)
{
    uint32_t bits = 0;
    unsigned held = 0;
    for (size_t i = strlen(BEGIN); i < certificate.length - strlen(END); i++) {
        const char *digit = strchr(DIGITS, certificate.text[i]);
        if (!digit)
            continue;
        bits = (bits & 0xff) << 6 | (uint32_t)(digit - DIGITS);
        held += 6;
        if (held >= 8) {
            held -= 8;
            buffer_append(der, &(uint8_t){(uint8_t)(bits >> held)}, 1);
        }
    }
}
