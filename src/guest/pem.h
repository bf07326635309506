/* Just enough of PEM to take apart a list of certificates. */
#pragma once

#include "base/buffer.h"

/* One certificate, from its BEGIN line to the end of its END line. */
struct pem {
    const char *text;
    size_t length;
};

/* Finds the first at or after `*cursor`, and moves that past it. False if there is none. */
bool pem_next(const char **cursor, struct pem *ret_certificate);

/* The certificate's base64, on one line. */
void pem_append_base64(struct pem certificate, struct buffer *base64);
void pem_append_der(struct pem certificate, struct buffer *der);
