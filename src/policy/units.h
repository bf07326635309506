/* Sizes, durations and CPU counts, as people type them and as berm prints them. */
#pragma once

#include <stdint.h>

#include "base/error.h"

must_check int size_parse(const char *text, uint64_t *ret_bytes, struct error *err);
must_check int duration_parse(const char *text, uint64_t *ret_ms, struct error *err);
must_check int cpus_parse(const char *text, uint32_t *ret_millicpus, struct error *err);

struct quantity {
    char text[48];
};

struct quantity size_format(uint64_t bytes);     /* "256 MiB" */
struct quantity duration_format(uint64_t ms);    /* "1h30m", "500ms" */
struct quantity cpus_format(uint32_t millicpus); /* "2", "0.5" */
