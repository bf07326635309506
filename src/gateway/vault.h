/* The stored secrets. Each belongs to the operator or to one key, and a lookup never crosses owners.
 * Only vault_value() gives a value out. */
#pragma once

#include "base/json.h"
#include "gateway/sealed_files.h"

/* No key can have this name. */
#define OPERATOR ""

struct vault {
    const struct sealed_files *files;
    json_t *owners; /* owner -> name -> record */
};

must_check int vault_open(struct vault *vault, const struct sealed_files *files, struct error *err);
void vault_close(struct vault *vault);

/* NULL if there is none. It lasts until the vault next changes. */
const char *vault_value(const struct vault *vault, const char *owner, const char *name);

/* The name of the secret that has this name or id, or NULL. */
const char *vault_find(const struct vault *vault, const char *owner, const char *name_or_id);

/* Creates the secret, or its next version. NULL `metadata` keeps what there is. */
must_check int vault_set(struct vault *vault, const char *owner, const char *name, const char *value,
                         json_t *metadata, struct error *err);
must_check int vault_delete(struct vault *vault, const char *owner, const char *name, struct error *err);

/* The first name that sorts after `name`, or NULL. */
const char *vault_name_after(const struct vault *vault, const char *owner, const char *name);

/* All but the value, as a new object. */
json_t *vault_describe(const struct vault *vault, const char *owner, const char *name);
