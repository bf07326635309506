/* A policy: the boundary that a person wrote down. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"
#include "base/text.h"
#include "policy/egress.h"

/* From weakest to strongest. */
enum isolation {
    ISOLATION_CONTAINER,
    ISOLATION_GVISOR,
    ISOLATION_MICROVM,
    ISOLATION_COUNT,
};

enum syscall_profile {
    SYSCALLS_DEFAULT,
    SYSCALLS_STRICT,
    SYSCALLS_CUSTOM,
};

struct limits {
    uint32_t millicpus;
    uint32_t processes;
    uint64_t memory_bytes;
    uint64_t disk_bytes;
    uint64_t lifetime_ms;
};

/* What any policy or request may ask for. The launcher checks the same range again. */
extern const struct limits LIMITS_MIN;
extern const struct limits LIMITS_MAX;

enum {
    POLICY_IMAGES_MAX = 64,
    POLICY_FILE_SIZE_MAX = 256 * 1024,
};

struct policy {
    enum isolation isolation;
    char images[POLICY_IMAGES_MAX][NAME_SIZE];
    size_t image_count;
    bool root;
    enum syscall_profile syscalls;
    char syscalls_path[PATH_MAX]; /* as written; a relative one starts at the policy's folder */
    struct limits limits;
    struct egress egress;
};

void policy_free(struct policy *policy);
#define autofree_policy __attribute__((cleanup(policy_free)))

const char *isolation_name(enum isolation isolation);
must_check int isolation_parse(const char *name, enum isolation *ret_isolation);

/* `file_name` only labels mistakes, which read "FILE:LINE: cause; fix". */
must_check int policy_parse(const char *file_name, const void *text, size_t size, struct policy *ret_policy,
                            struct error *err);

bool policy_allows_image(const struct policy *policy, const char *image);
