/* Set operations on path patterns and address ranges. */
#pragma once

#include "base/json.h"
#include "policy/host.h"

/* Whether `outer` matches every path that `inner` does. No pattern can ask for a literal star, so a pattern's
 * own text stands for all its paths: whatever matches that text matches them too. */
bool path_pattern_covers(const char *outer, const char *inner);

/* Adds, as keys of `patterns`, ones that together match the paths that both `a` and `b` do. There can be very
 * many, so each step is paid from `budget`. False if that, or memory, ran out. */
must_check bool path_patterns_intersect(const char *a, const char *b, json_t *patterns, int64_t *budget);

bool address_range_covers(const struct address_range *outer, const struct address_range *inner);

/* Whether the ranges together hold all of `inner`. */
bool address_ranges_cover(const struct address_range *ranges, size_t count,
                          const struct address_range *inner);
