/* Reads a YAML file by a table of its fields. Names and choices match in either case. */
#pragma once

#include <stdint.h>

#include "base/text.h"
#include "policy/document.h"

/* A node, with what it takes to report a mistake in it. */
struct value {
    const struct node *node;
    const char *file_name;
    const char *path;        /* such as "limits.memory"; empty at the top */
    const struct field *top; /* the file's table, in which a misplaced field is looked for */
    struct error *err;
};

/* A table ends with a zeroed entry. A field with neither `read` nor `fields` is one that berm reserves but
 * does not enforce, and is refused. With both, `read` is called, and `fields` only helps to word mistakes. */
struct field {
    const char *name;
    int (*read)(const struct value *value, void *target);
    const struct field *fields;
};

/* Checks the required `version: 1`, then hands each field's value and `target` to its reader. */
must_check int schema_read(const char *file_name, const void *text, size_t size, const struct field *fields,
                           void *target, struct error *err);

/* The reader of `version`, for the top table. */
must_check int value_version(const struct value *value, void *target);

/* Puts "FILE:LINE: PATH" before the error's message. */
void value_add_context(const struct value *value);
#define refuse_value(value, ...) (error_set((value)->err, __VA_ARGS__), value_add_context(value), -EINVAL)

/* Calls `read_item` for each item. */
must_check int value_list(const struct value *value, int (*read_item)(const struct value *item, void *target),
                          void *target);

/* 0 for what is not a list. */
size_t value_item_count(const struct value *value);

/* Reads a mapping by a table of its own. */
must_check int value_fields(const struct value *mapping, const struct field *fields, void *target);

/* Copies text that fits and has no control character. A mistake does not repeat the text. */
must_check int value_line(const struct value *value, char *ret_text, size_t size);
must_check int value_secret_name(const struct value *value, char ret_name[NAME_SIZE]);

/* The text lives as long as the node does. */
must_check int value_text(const struct value *value, const char **ret_text);
must_check int value_boolean(const struct value *value, bool *ret_boolean);
must_check int value_choice(const struct value *value, const char *const *choices, size_t count,
                            size_t *ret_index);

/* Both ends of a range are allowed. */
must_check int value_count(const struct value *value, uint32_t min, uint32_t max, uint32_t *ret_count);
must_check int value_cpus(const struct value *value, uint32_t min, uint32_t max, uint32_t *ret_millicpus);
must_check int value_size(const struct value *value, uint64_t min, uint64_t max, uint64_t *ret_bytes);
must_check int value_duration(const struct value *value, uint64_t min, uint64_t max, uint64_t *ret_ms);
