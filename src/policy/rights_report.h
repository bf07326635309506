/* What the parts of rights_compare() share. Each adds what `mine` allows and `theirs` does not. */
#pragma once

#include "policy/rights.h"

struct rights_report {
    json_t *changes; /* NULL once memory has run out */
    bool gained;     /* `mine` is the new policy */
};

void rights_report_add(struct rights_report *report, const char *field, const char *format, ...)
    printf_like(3, 4);
void rights_report_fail(struct rights_report *report);

void report_extra_egress(struct rights_report *report, const struct egress *mine,
                         const struct egress *theirs);
void report_extra_syscalls(struct rights_report *report, const struct buffer *mine,
                           const struct buffer *theirs);
