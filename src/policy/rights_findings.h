/* Egress rights as they are found, and their wording. */
#pragma once

#include "policy/rights_report.h"

enum finding_kind {
    FOUND_CONNECTION, /* not inspected */
    FOUND_REQUEST,
    FOUND_ADDRESS,        /* `index` in the rule's addresses, or any public one if it has none */
    FOUND_SECRET,         /* `index` in the rule's secrets */
    FOUND_WITHOUT_SECRET, /* `index` in the other rule's secrets */
    FOUND_OWN_CREDENTIALS,
};

/* A name pattern, or else a range that is dialled directly. */
struct host_class {
    const struct host_pattern *pattern;
    const struct address_range *range;
};

struct finding {
    enum finding_kind kind;
    size_t index;
    const struct egress_rule *rule;
    const struct egress_rule *other; /* what decides in the other policy, or NULL */
    struct host_class host;
    struct port_range ports;
    const char *method; /* NULL for any */
    const char *path;   /* "*" for any */
};

/* `findings` holds struct finding. Of two that have the same cause, only the wider is kept. Returns how many
 * were looked at. */
size_t findings_add(struct buffer *findings, const struct finding *finding);

/* Those that differ only in their ports share a line. */
void findings_report(struct buffer *findings, struct rights_report *report);
